#pragma once

#include "engine/offload/offloader.h"

namespace varve::engine {

/// Offloads the MTP block's routed experts. They have a cache of their own, since the block runs in steps of
/// its own, and its experts are often of a larger type than the model's.
class MtpOffloader {
 public:
  /// `shape` has the block's routed experts as one layer. The sizes are 0 if it has none.
  static std::int64_t device_bytes(const ExpertShape& shape, int slots);
  static std::int64_t host_bytes(const ExpertShape& shape, int width, const model::Capacity& capacity);

  /// The file, the config and the device must outlive this object. `placement` is that of the model's
  /// experts.
  MtpOffloader(const gguf::ModelFile& file, const model::ModelConfig& config, ExpertShape shape,
               const model::Capacity& capacity, const Placement& placement, Device& device);

  Offloader& offloader() { return offloader_; }
  /// Serves the run of the block that `start` queues. On return the GPU has finished.
  void serve_step(int rows, FunctionRef<void()> start);

 private:
  ExpertShape shape_;
  int slots_;
  ops::Buffer pool_;
  Offloader offloader_;
};

}  // namespace varve::engine
