// The GPU's side of the expert cache, whose protocol is in ops/offload/.
#pragma once

#include "backends/gpu/runtime/context.h"
#include "ops/experts.h"
#include "ops/offload/offload.h"

namespace varve::gpu::VARVE_TARGET {

/// The picks that the CPU computes.
struct CpuTasks {
  const std::int32_t* count = nullptr;
  const ops::CpuExpertTask* list = nullptr;
  std::uint32_t ticket = 0;  ///< Their outputs are written once Signals::completed reaches this.
};

struct Served {
  /// [picks]: the offsets of the experts that were cached, and of those that are fetched. A pick that is not
  /// of that kind has ops::kAbsent. Unless the layer overlaps, these are one array.
  const std::int32_t* cached = nullptr;
  const std::int32_t* fetched = nullptr;
  CpuTasks cpu_tasks;
};

/// Finds each pick of a decode step in the cache, or fetches it over PCIe, or submits it to the CPU. If the
/// layer overlaps, kernels that are launched aside next do not wait for the fetches.
Served serve_misses(Context& context, int rows, const ops::Experts& op);

/// Starts the next layer's prefetches behind this layer's fetches, and beside the kernels that `multiply`
/// queues. After the last layer, it waits for any that are still under way.
void multiply_and_prefetch(Context& context, const ops::Experts& op, FunctionRef<void()> multiply);

/// Waits for the CPU, and copies its outputs to `routed`: at each pick's `order`, or at the pick if that is
/// null.
void collect_cpu_outputs(Context& context, int rows, const ops::Experts& op, const CpuTasks& tasks,
                         const std::int32_t* order, float* routed);

}  // namespace varve::gpu::VARVE_TARGET
