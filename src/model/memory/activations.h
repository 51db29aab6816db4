// The arrays that a step works in. Each has a row for every row of the step, and all layers use the same.
#pragma once

#include <array>
#include <cstdint>

#include "model/config/config.h"
#include "model/memory/arena.h"
#include "ops/experts.h"
#include "ops/lookahead.h"
#include "ops/step.h"

namespace varve::model {

/// A step's inputs, which the host makes or the previous pipeline stage passes on. Their layout is the same
/// in staging memory and on the device, so one copy moves them.
struct Inputs {
  Inputs(const ModelConfig& config, std::int64_t size, std::byte* memory, bool from_previous_stage);
  Inputs(const ModelConfig& config, std::int64_t size, std::byte* memory)
      : Inputs(config, size, memory, !config.is_first()) {}

  ops::Row* rows = nullptr;
  float* rotation = nullptr;
  std::int64_t position_bytes = 0;  ///< The size of the arrays above.
  float* residual = nullptr;        ///< Starts as the token's embedding, in every stream.
  /// The size of the arrays above with one stream, which is what the host gives a prefill or the MTP block.
  std::int64_t one_stream_bytes = 0;
  std::int64_t common_bytes = 0;     ///< The size of the arrays above.
  float* ngram_rows = nullptr;       ///< Only in inputs from the host.
  float* pending_output = nullptr;   ///< Only in inputs from a previous stage.
  float* pending_weights = nullptr;  ///< Only in inputs from a previous stage, with hyper-connections.
  std::int64_t bytes = 0;
};

struct Activations {
  Activations(const ModelConfig& config, std::int64_t rows, std::int64_t logit_rows, Arena& arena);

  /// Allocates anew the arrays that last from one layer to the next. A copy of this object can then serve
  /// another chunk of the same prefill batch, and share the other arrays.
  void take_per_chunk(const ModelConfig& config, std::int64_t rows, Arena& arena);

  std::byte* inputs = nullptr;
  float* block_output = nullptr;
  std::array<float*, 2>
      write_weights{};  ///< A hyper-connection reads the last block's while it writes its own.

  float* block_input = nullptr;
  float* logits = nullptr;
  ops::DrawnToken* drawn = nullptr;

  // One block runs at a time, so the rest share their memory.
  struct {
    float* key = nullptr;
    float* value = nullptr;
  } ngrams;
  struct {
    float* qkv = nullptr;
    float* z = nullptr;
    float* beta = nullptr;
    float* alpha = nullptr;
    float* heads = nullptr;
  } delta_net;
  struct {
    float* query_gate = nullptr;
    float* key = nullptr;
    float* value = nullptr;
    float* indexer_query = nullptr;
    float* indexer_key = nullptr;
    std::int32_t* blocks = nullptr;
    float* heads = nullptr;
  } attention;
  /// The logits and the routing have twice the rows, to predict the next layer's experts.
  struct {
    float* router_logits = nullptr;
    float* shared_logit = nullptr;
    ops::Routing routing;
  } experts;
  float* joined = nullptr;  ///< The MTP block's normalised embedding and hidden state.
};

}  // namespace varve::model
