#pragma once

#include <span>
#include <vector>

#include "engine/offload/expert_store.h"
#include "ops/offload/cpu_queue.h"

namespace varve::engine {

/// Computes the CPU's share of the misses, and keeps track of how long that takes. One thread calls at a
/// time.
class CpuExperts {
 public:
  /// Returns the size of the buffer for experts that are read from the file.
  static std::int64_t buffer_bytes(const ExpertShape& shape) { return kBatch * shape.largest_blob(); }

  /// Returns the time of some tasks, in units of one expert's. An expert's further rows cost less than its
  /// first, since they find its weights unpacked.
  static double work_of(int experts, int tasks) { return experts + 0.2 * (tasks - experts); }

  /// The arguments must outlive this object. `cpu` works on `threads`.
  CpuExperts(const ExpertStore& store, const ExpertShape& shape, ops::Backend& cpu, ThreadPool& threads);

  /// Times each layer that is in the arena.
  void calibrate();

  /// The arrays are those of ops::CpuExpertQueue.
  void run(int layer, std::span<const ops::CpuExpertTask> tasks, const float* inputs, float* outputs);

  /// The fixed cost of a call to `run`.
  [[nodiscard]] double start_seconds() const { return start_seconds_; }
  /// A moving average of the cost of one expert of the layer.
  [[nodiscard]] double seconds(int layer) const { return seconds_[layer]; }

 private:
  static constexpr int kBatch = 16;

  /// Computes tasks of a layer that is in the arena. Returns the seconds that they took.
  double run_in_place(int layer, std::span<const ops::CpuExpertTask> tasks, const float* inputs,
                      float* outputs);
  /// Computes the tasks of at most kBatch experts that are not in the arena. Returns how many tasks it did.
  int run_from_file(int layer, std::span<const ops::CpuExpertTask> tasks, const float* inputs,
                    float* outputs);
  /// Task i takes blob `ids_[i]` of `blobs`, which are the layer's.
  void multiply(int layer, const std::byte* blobs, std::span<const ops::CpuExpertTask> tasks,
                const float* inputs, float* outputs);

  const ExpertStore* store_;
  const ExpertShape* shape_;
  ops::Backend* cpu_;
  ThreadPool* threads_;
  ops::Buffer buffer_;
  std::vector<std::int32_t> ids_;
  std::vector<float> ones_;
  std::vector<float> rows_;
  double start_seconds_ = 0;
  std::vector<double> seconds_;
  std::vector<double> calibrated_;
};

}  // namespace varve::engine
