#include "model/memory/state.h"

#include <span>

namespace varve::model {

State::State(const ModelConfig& config, const Capacity& capacity, ops::KvFormat format, Arena& arena,
             std::byte* pages, std::byte* slots)
    : layer_heads_(config.delta_net.value_heads),
      pages_per_sequence_(capacity.pages_per_sequence()),
      page_tables_(arena.take<std::int32_t>(std::int64_t{capacity.sequences} * pages_per_sequence_)),
      slots_(slots) {
  std::vector<LayerKind> kinds = config.layers;
  if (config.mtp) kinds.push_back(config.mtp->kind);
  const ops::PageTable table{page_tables_, pages_per_sequence_};
  for (const LayerKind kind : kinds) {
    LayerState& layer = layers_.emplace_back();
    if (kind == LayerKind::kDeltaNet) continue;
    layer.kv = {format, config.attention.kv_heads, config.attention.head_dim, table};
    if (kind == LayerKind::kSparseAttention)
      layer.block_keys = {format, config.indexer.block_tokens, config.indexer.width, table};
  }
  lay_out_slots(config);
  lay_out_pages(config.attention.kv_heads, pages);
}

/// A slot holds the delta nets' states as one array of heads, then each layer's rings, then the draft logs.
void State::lay_out_slots(const ModelConfig& config) {
  const DeltaNetShape& shape = config.delta_net;
  Arena slot(slots_);
  std::vector<LayerState*> delta_nets;
  for (LayerState& layer : layers_) {
    if (layer.kv.heads > 0) continue;
    const std::int64_t start = slot.bytes();
    layer.delta_net = slot.take(std::int64_t{shape.value_width()} * shape.head_dim);
    layer.pieces[0] = {start, slot.bytes() - start};
    delta_nets.push_back(&layer);
  }

  std::vector<ops::StateRing*> rings;
  const auto take_ring = [&](ops::StateRing& ring, int reach, int width) {
    const int length = ops::StateRing::length_for(reach);
    ring = {slot.take(std::int64_t{length} * width), length, width};
    rings.push_back(&ring);
  };
  for (int index = 0; index < std::ssize(layers_); ++index) {
    LayerState& layer = layers_[index];
    const std::int64_t start = slot.bytes();
    if (layer.kv.heads == 0) take_ring(layer.conv_history, shape.conv_kernel - 1, shape.channels());
    if (const ops::BlockKeyCache& keys = layer.block_keys; keys.width > 0)
      take_ring(layer.block_history, keys.block_tokens - 1, keys.width + 2 * config.rope.pairs);
    if (const NgramShape& ngrams = config.ngrams; index == ngrams.layer)
      take_ring(ngram_history_, (ngrams.conv_kernel - 1) * ngrams.order, config.residual_width());
    if (index == std::ssize(config.layers)) take_ring(hidden_history_, 0, config.residual_width());
    layer.pieces[1] = {start, slot.bytes() - start};
  }
  slot_bytes_ = slot.bytes();

  const int heads = static_cast<int>(delta_nets.size()) * shape.value_heads;
  first_commit_ = {heads, shape.head_dim, reinterpret_cast<float*>(slots_),
                   slot.take(std::int64_t{heads} * ops::DraftLog::size(shape.head_dim))};
  slot_stride_ = slot.bytes();
  if (slots_ == nullptr) return;
  for (int index = 0; index < std::ssize(delta_nets); ++index)
    delta_nets[index]->draft_log = first_commit_.draft_log_of(index * shape.value_heads).values;
  for (ops::StateRing* ring : rings) ring->stride = slot_floats();
}

ops::CommitDrafts State::commit(int sequence, int first_layer) const {
  ops::CommitDrafts op = first_commit_;
  for (const LayerState& layer : std::span(layers_).first(first_layer)) {
    if (layer.kv.heads > 0) continue;
    op = {op.heads - layer_heads_, op.head_dim, op.state_of(layer_heads_),
          op.draft_log_of(layer_heads_).values};
  }
  op.state += sequence * slot_floats();
  op.draft_log += sequence * slot_floats();
  return op;
}

/// A page has a part for each head, with that head's slabs of every layer. The indexer's keys belong to no
/// head, so they are dealt to the parts in turn.
void State::lay_out_pages(int heads, std::byte* pages) {
  Arena part(pages);
  std::vector<ops::KvEntries*> slabs;
  std::vector<ops::BlockKeyCache*> block_keys;
  for (LayerState& layer : layers_) {
    if (layer.kv.heads > 0) slabs.insert(slabs.end(), {&layer.kv.keys, &layer.kv.values});
    if (layer.block_keys.width > 0) block_keys.push_back(&layer.block_keys);
  }
  for (ops::KvEntries* cells : slabs) cells->memory = part.take<std::uint8_t>(cells->slab_stride);
  for (std::size_t i = 0; i < block_keys.size(); i += heads) {
    block_keys[i]->keys = part.take<std::uint8_t>(block_keys[i]->page_bytes());
  }

  page_bytes_ = heads * part.bytes();
  if (pages == nullptr) return;
  for (ops::KvEntries* cells : slabs) cells->slab_stride = static_cast<unsigned>(part.bytes());
  for (std::size_t i = 0; i < block_keys.size(); ++i) {
    if (i % heads > 0) block_keys[i]->keys = static_cast<std::byte*>(block_keys[i - 1]->keys) + part.bytes();
    block_keys[i]->page_stride = static_cast<unsigned>(page_bytes_);
  }
}

}  // namespace varve::model
