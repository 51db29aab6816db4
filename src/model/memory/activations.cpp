#include "model/memory/activations.h"

namespace varve::model {

Inputs::Inputs(const ModelConfig& config, std::int64_t size, std::byte* memory, bool from_previous_stage) {
  Arena arena(memory);
  rows = arena.take<ops::Row>(size);
  rotation = arena.take(size * 2 * config.rope.pairs);
  position_bytes = arena.bytes();
  one_stream_bytes = position_bytes + quant::bytes_of(quant::Type::F32, size * config.hidden_size);
  residual = arena.take(size * config.residual_width());
  common_bytes = arena.bytes();
  if (from_previous_stage) {
    pending_output = arena.take(size * config.hidden_size);
    if (config.has_hyper_connections()) pending_weights = arena.take(size * config.hc_count);
  } else {
    ngram_rows = arena.take(size * config.ngrams.width());
  }
  bytes = arena.bytes();
}

void Activations::take_per_chunk(const ModelConfig& config, std::int64_t rows, Arena& arena) {
  inputs = arena.take<std::byte>(Inputs(config, rows, nullptr).bytes);
  block_output = arena.take(rows * config.hidden_size);
  write_weights = {arena.take(rows * config.hc_count), arena.take(rows * config.hc_count)};
}

Activations::Activations(const ModelConfig& config, std::int64_t rows, std::int64_t logit_rows,
                         Arena& arena) {
  const auto floats = [&](int width) { return arena.take(rows * width); };
  const auto integers = [&](int width) { return arena.take<std::int32_t>(rows * width); };

  take_per_chunk(config, rows, arena);
  block_input = floats(config.hidden_size);
  logits = arena.take(logit_rows * config.vocabulary);
  drawn = arena.take<ops::DrawnToken>(logit_rows);

  const std::int64_t shared = arena.mark();
  ngrams = {.key = floats(config.residual_width()), .value = floats(config.hidden_size)};

  arena.rewind(shared);
  delta_net = {.qkv = floats(config.delta_net.channels()),
               .z = floats(config.delta_net.value_width()),
               .beta = floats(config.delta_net.value_heads),
               .alpha = floats(config.delta_net.value_heads),
               .heads = floats(config.delta_net.value_width())};

  arena.rewind(shared);
  attention = {.query_gate = floats(2 * config.attention.query_width()),
               .key = floats(config.attention.kv_width()),
               .value = floats(config.attention.kv_width()),
               .indexer_query = floats(config.indexer.query_width()),
               .indexer_key = floats(config.indexer.width),
               .blocks = integers(config.indexer.budget),
               .heads = floats(config.attention.query_width())};

  arena.rewind(shared);
  const FeedForwardShape mtp = config.mtp ? config.mtp->feed_forward : FeedForwardShape();
  const int used = std::max(config.feed_forward.used, mtp.used);
  experts = {.router_logits = floats(2 * std::max(config.feed_forward.experts, mtp.experts)),
             .shared_logit = floats(1),
             .routing = {.ids = integers(2 * used), .weights = floats(2 * used)}};

  arena.rewind(shared);
  if (config.mtp) joined = floats(2 * config.residual_width());
  arena.rewind(arena.bytes());
}

}  // namespace varve::model
