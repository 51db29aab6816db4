#include "model/state.h"

namespace varve::model {

State::State(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format, Arena& arena)
    : pages_per_sequence_(capacity.pages_per_sequence()),
      page_tables_(arena.take<std::int32_t>(std::int64_t{capacity.sequences} * pages_per_sequence_)) {
  const auto slots = [&](std::int64_t per_sequence) {
    return slot_arrays_.emplace_back(arena.take(per_sequence * capacity.sequences), per_sequence).values;
  };
  const auto history = [&](int reach, int width) {
    const int length = ops::History::length_for(reach);
    return ops::History{slots(std::int64_t{length} * width), length, width};
  };
  const auto pages = [&](std::int64_t bytes) {
    page_bytes_ += bytes;
    return arena.take<std::uint8_t>(bytes * capacity.pages());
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
      for (ops::Cells* cells : {&layer.kv.keys, &layer.kv.values})
        cells->memory = pages(layer.kv.page_bytes(*cells));
    }
    if (kind == LayerKind::kSparseAttention) {
      const IndexerShape& shape = geometry.indexer;
      layer.block_keys = {format, shape.block_tokens, shape.width, table};
      layer.block_keys.keys = pages(layer.block_keys.page_bytes());
      layer.block_history = history(shape.block_tokens - 1, shape.width + 2 * geometry.rope.pairs);
    }
  }
  if (const NgramShape& shape = geometry.ngrams; shape.present()) {
    ngram_history_ = history((shape.taps - 1) * shape.order, geometry.residual_width());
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
