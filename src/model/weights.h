// A model's tensors, by what they do. Vectors are f32 in the back end's memory, and null until `load`.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "model/binder.h"
#include "model/geometry.h"
#include "ops/backend.h"

namespace varve::model {

/// How a block reads the residual. A plain residual has the gain alone.
struct ReadWeights {
  const float* gain = nullptr;
  ops::Matrix down;
  ops::Matrix up;
  ops::Matrix inject;
};

struct DeltaNetWeights {
  ops::Matrix qkv;
  ops::Matrix z;
  ops::Matrix beta;
  ops::Matrix alpha;
  ops::Matrix output;
  const float* conv = nullptr;
  const float* decay_rate = nullptr;
  const float* alpha_bias = nullptr;
  const float* gain = nullptr;
};

struct IndexerWeights {
  ops::Matrix query;
  ops::Matrix key;
  const float* query_gain = nullptr;
  const float* key_gain = nullptr;
};

struct AttentionWeights {
  ops::Matrix query_gate;
  ops::Matrix key;
  ops::Matrix value;
  ops::Matrix output;
  const float* query_gain = nullptr;
  const float* key_gain = nullptr;
  IndexerWeights indexer;
};

struct FeedForwardWeights {
  ops::Matrix router;
  ops::Matrix shared_logit;
  ops::FeedForward routed;
  ops::FeedForward shared;
};

struct NgramWeights {
  std::vector<Table> heads;
  ops::Matrix key;
  ops::Matrix value;
  const float* key_gain = nullptr;
  const float* query_gain = nullptr;
  const float* conv_gain = nullptr;
  const float* conv = nullptr;
};

/// Has either a delta net or attention.
struct LayerWeights {
  ReadWeights mixer_read;
  DeltaNetWeights delta_net;
  AttentionWeights attention;
  ReadWeights feed_forward_read;
  FeedForwardWeights feed_forward;
};

struct Tensors {
  Table embedding;
  NgramWeights ngrams;
  std::vector<LayerWeights> layers;
  ReadWeights head_read;
  ops::Matrix head;
};

class Weights {
 public:
  /// Checks every tensor's name and shape, and reads none. The file outlives this object.
  /// With `hc_q8`, the hyper-connections' down and up matrices become Q8_0 at `load`, if the file has floats.
  Weights(const gguf::ModelFile& file, const Geometry& geometry, bool hc_q8 = false);
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  /// Hands the weights to `backend`, which outlives this object. Without `with_experts`, the routed experts
  /// stay as they lie in the file. `progress` gets the bytes done so far.
  void load(ops::Backend& backend, ThreadPool& threads, bool with_experts,
            FunctionRef<void(std::int64_t)> progress);

  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  [[nodiscard]] std::span<ops::Matrix* const> matrices() const { return binder_.bound_matrices(); }
  /// Each layer's routed experts; none for a dense model.
  [[nodiscard]] std::vector<ops::FeedForward> experts() const;

  /// Of everything but the tables.
  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::int64_t expert_bytes() const;
  [[nodiscard]] std::int64_t table_bytes() const;
  /// The host memory that `load` takes for `hc_q8`, with the pages that it reads for that.
  [[nodiscard]] std::int64_t conversion_bytes() const;

 private:
  /// A matrix that already has the type Q8_0, and as yet no data.
  struct Quantised {
    ops::Matrix* matrix;
    ops::Matrix source;
    std::vector<std::uint8_t> blocks;
  };

  void hold_as_q8(ReadWeights& read);
  void quantise(ThreadPool& threads);
  [[nodiscard]] std::int64_t vector_values() const;
  void load_vectors(ops::Backend& backend);

  const gguf::ModelFile* file_;
  Tensors tensors_;
  Binder binder_;
  std::vector<Quantised> quantised_;
  ops::Buffer matrix_memory_;
  ops::Buffer vector_memory_;
};

}  // namespace varve::model
