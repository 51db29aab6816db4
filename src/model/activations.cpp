#include "model/activations.h"

namespace varve::model {

Inputs::Inputs(const Geometry& geometry, std::int64_t size, std::byte* memory, bool is_handed_on) {
  Arena arena(memory);
  rows = arena.take<ops::Row>(size);
  rotation = arena.take(size * 2 * geometry.rope.pairs);
  draft_bytes = arena.bytes() + quant::bytes_of(quant::Type::F32, size * geometry.width);
  residual = arena.take(size * geometry.residual_width());
  common_bytes = arena.bytes();
  if (is_handed_on) {
    pending_output = arena.take(size * geometry.width);
    if (geometry.has_hyper_connections()) pending_weights = arena.take(size * geometry.streams);
  } else {
    ngram_rows = arena.take(size * geometry.ngrams.width());
  }
  bytes = arena.bytes();
}

void Activations::take_lasting(const Geometry& geometry, std::int64_t rows, Arena& arena) {
  inputs = arena.take<std::byte>(Inputs(geometry, rows, nullptr).bytes);
  block_output = arena.take(rows * geometry.width);
  write_weights = {arena.take(rows * geometry.streams), arena.take(rows * geometry.streams)};
}

Activations::Activations(const Geometry& geometry, std::int64_t rows, std::int64_t logit_rows, Arena& arena) {
  const auto floats = [&](int width) { return arena.take(rows * width); };
  const auto integers = [&](int width) { return arena.take<std::int32_t>(rows * width); };

  take_lasting(geometry, rows, arena);
  block_input = floats(geometry.width);
  logits = arena.take(logit_rows * geometry.vocabulary);

  const std::int64_t shared = arena.mark();
  ngrams = {.key = floats(geometry.residual_width()), .value = floats(geometry.width)};

  arena.rewind(shared);
  delta_net = {.qkv = floats(geometry.delta_net.channels()),
               .z = floats(geometry.delta_net.value_width()),
               .beta = floats(geometry.delta_net.value_heads),
               .alpha = floats(geometry.delta_net.value_heads),
               .heads = floats(geometry.delta_net.value_width())};

  arena.rewind(shared);
  attention = {.query_gate = floats(2 * geometry.attention.query_width()),
               .key = floats(geometry.attention.kv_width()),
               .value = floats(geometry.attention.kv_width()),
               .indexer_query = floats(geometry.indexer.query_width()),
               .indexer_key = floats(geometry.indexer.width),
               .blocks = integers(geometry.indexer.budget),
               .heads = floats(geometry.attention.query_width())};

  arena.rewind(shared);
  const FeedForwardShape draft = geometry.draft ? geometry.draft->feed_forward : FeedForwardShape();
  const int used = std::max(geometry.feed_forward.used, draft.used);
  experts = {.router_logits = floats(2 * std::max(geometry.feed_forward.experts, draft.experts)),
             .shared_logit = floats(1),
             .routing = {.ids = integers(2 * used), .weights = floats(2 * used)}};

  arena.rewind(shared);
  if (geometry.draft) joined = floats(2 * geometry.residual_width());
  arena.rewind(arena.bytes());
}

}  // namespace varve::model
