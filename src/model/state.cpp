#include "model/state.h"

namespace varve::model {

State::State(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format, Arena& arena,
             std::byte* pages)
    : pages_per_sequence_(capacity.pages_per_sequence()),
      page_tables_(arena.take<std::int32_t>(std::int64_t{capacity.sequences} * pages_per_sequence_)) {
  const auto slots = [&](std::int64_t per_sequence) {
    return slot_arrays_.emplace_back(arena.take(per_sequence * capacity.sequences), per_sequence).values;
  };
  const auto history = [&](int reach, int width) {
    const int length = ops::History::length_for(reach);
    return ops::History{slots(std::int64_t{length} * width), length, width};
  };

  const ops::PageTable table{page_tables_, pages_per_sequence_};
  for (const LayerKind kind : geometry.layers) {
    LayerState& layer = layers_.emplace_back();
    if (kind == LayerKind::kDeltaNet) {
      const DeltaNetShape& shape = geometry.delta_net;
      layer.delta_net = slots(std::int64_t{shape.value_width()} * shape.head_width);
      layer.conv_history = history(shape.taps - 1, shape.channels());
    } else {
      layer.kv = {format, geometry.attention.kv_heads, geometry.attention.head_width, table};
    }
    if (kind == LayerKind::kSparseAttention) {
      const IndexerShape& shape = geometry.indexer;
      layer.block_keys = {format, shape.block_tokens, shape.width, table};
      layer.block_history = history(shape.block_tokens - 1, shape.width + 2 * geometry.rope.pairs);
    }
  }
  if (const NgramShape& shape = geometry.ngrams; shape.present()) {
    ngram_history_ = history((shape.taps - 1) * shape.order, geometry.residual_width());
  }
  lay_out_pages(geometry.attention.kv_heads, pages);
}

/// A page has a part for each head, with that head's slabs of every layer. The indexer's keys belong to no
/// head, so they are dealt to the parts in turn.
void State::lay_out_pages(int heads, std::byte* pages) {
  Arena part(pages);
  std::vector<ops::Cells*> slabs;
  std::vector<ops::BlockKeyCache*> block_keys;
  for (LayerState& layer : layers_) {
    if (layer.kv.heads > 0) slabs.insert(slabs.end(), {&layer.kv.keys, &layer.kv.values});
    if (layer.block_keys.width > 0) block_keys.push_back(&layer.block_keys);
  }
  for (ops::Cells* cells : slabs) cells->memory = part.take<std::uint8_t>(cells->slab_stride);
  for (std::size_t i = 0; i < block_keys.size(); i += heads) {
    block_keys[i]->keys = part.take<std::uint8_t>(block_keys[i]->page_bytes());
  }

  page_bytes_ = heads * part.bytes();
  if (pages == nullptr) return;
  for (ops::Cells* cells : slabs) cells->slab_stride = static_cast<unsigned>(part.bytes());
  for (std::size_t i = 0; i < block_keys.size(); ++i) {
    if (i % heads > 0) block_keys[i]->keys = static_cast<std::byte*>(block_keys[i - 1]->keys) + part.bytes();
    block_keys[i]->page_stride = static_cast<unsigned>(page_bytes_);
  }
}

std::vector<std::span<std::byte>> State::slot(int sequence) const {
  std::vector<std::span<std::byte>> pieces;
  pieces.reserve(slot_arrays_.size());
  for (const auto& [values, count] : slot_arrays_) {
    pieces.push_back(std::as_writable_bytes(std::span(values + sequence * count, count)));
  }
  return pieces;
}

std::int64_t State::slot_bytes() const {
  std::int64_t values = 0;
  for (const SlotArray& array : slot_arrays_) values += array.per_sequence;
  return quant::bytes_of(quant::Type::F32, values);
}

}  // namespace varve::model
