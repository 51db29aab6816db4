#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "model/families/family.h"
#include "ops/backend.h"

namespace varve::model {

/// Returns the file that holds the MTP block's tensors.
inline const gguf::ModelFile& mtp_file_of(const gguf::ModelFile& file, const ModelConfig& config) {
  return config.mtp && config.mtp->file ? *config.mtp->file : file;
}
void mtp_file_of(const gguf::ModelFile&& file, const ModelConfig& config) = delete;

/// Binds a model's tensors in its files, and loads them to a back end.
class Weights {
 public:
  /// Checks every tensor's name and shape, and reads none. The file and the config must outlive it.
  /// With `hc_q8`, the hyper-connections' down and up matrices become Q8_0 at `load`, if the file has floats.
  Weights(const gguf::ModelFile& file, const ModelConfig& config, bool hc_q8 = false);
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  /// Hands the weights to `backend`, which outlives this object. Without `with_experts`, the routed experts
  /// stay as they lie in the file, and on a GPU so do the MTP block's. The dense matrices
  /// that `is_offloaded` names stay in the file too. `progress` gets the bytes done so far.
  void load(ops::Backend& backend, ThreadPool& threads, bool with_experts,
            FunctionRef<bool(const ops::Matrix&)> is_offloaded, FunctionRef<void(std::int64_t)> progress);

  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  /// Returns every matrix of the model and its MTP block, the experts included.
  [[nodiscard]] std::vector<ops::Matrix*> all_matrices() const;
  /// Each layer's routed experts; none for a dense model.
  [[nodiscard]] std::vector<ops::FeedForward> experts() const;
  /// The MTP block's routed experts as one layer, or none.
  [[nodiscard]] std::vector<ops::FeedForward> mtp_experts() const;

  /// Returns the size of everything but the tables.
  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::int64_t expert_bytes() const;
  [[nodiscard]] std::int64_t mtp_expert_bytes() const {
    return tensors_.mtp.layer.feed_forward.routed.bytes();
  }
  [[nodiscard]] std::int64_t table_bytes() const;
  /// The token embeddings, with the MTP block's if it has its own.
  [[nodiscard]] std::int64_t embedding_bytes() const {
    return std::ssize(tensors_.embedding.bytes()) + std::ssize(tensors_.mtp.embedding.bytes());
  }
  /// The host memory that `load` takes for `hc_q8`, with the pages that it reads for that.
  [[nodiscard]] std::int64_t conversion_bytes() const;

 private:
  /// A matrix that already has the type Q8_0, and as yet no data.
  struct Quantised {
    ops::Matrix* matrix;
    ops::Matrix source;
    std::vector<std::uint8_t> blocks;
  };

  void hold_as_q8(PreNormWeights& norm);
  void quantise(ThreadPool& threads);
  [[nodiscard]] std::vector<BoundVector> all_vectors() const;
  [[nodiscard]] std::int64_t vector_values() const;
  void load_vectors(ops::Backend& backend);

  const gguf::ModelFile* file_;
  const gguf::ModelFile* mtp_file_;
  Tensors tensors_;
  TensorLoader loader_;
  TensorLoader mtp_loader_;
  std::vector<Quantised> quantised_;
  ops::Buffer matrix_memory_;
  ops::Buffer vector_memory_;
};

}  // namespace varve::model
