// The further arguments of the Experts op when the routed experts are offloaded to host memory.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "ops/offload/cache.h"
#include "ops/offload/cpu_queue.h"

namespace varve::ops {

/// With offload, the matrices of Experts::routed start in a blob at the start of the pool and have a stride
/// of kOffsetBytes. So an offset indexes them as an expert's id otherwise does.
struct Offload {
  CpuExpertQueue cpu_queue;

  /// In a decode step, the GPU looks the experts up by itself, and shares the misses between PCIe and the
  /// CPU.
  struct Decode {
    int layer = 0;
    bool is_last = false;
    /// Whether cached experts are multiplied while missed ones cross PCIe. That takes two more kernels.
    bool overlaps = false;
    std::int32_t* offsets = nullptr;  ///< [keys]. The GPU sets an evicted expert's to kAbsent.
    const MissPolicy* policy = nullptr;
    /// The layer's experts in pinned memory. They are not read if MissPolicy::cpu_cost is 0.
    const std::uint8_t* blobs = nullptr;
    int blob_bytes = 0;  ///< A multiple of kOffsetBytes.
    std::uint8_t* pool = nullptr;
    /// The offset of room for kMaxFetches blobs, which takes fetched experts that get no cache slot.
    std::int32_t fetch_buffer = 0;
    /// The offset of room for kMaxPrefetches blobs of any layer.
    std::int32_t prefetch_buffer = 0;
    Prefetches* prefetches = nullptr;  ///< [2]: this layer's and the next layer's
    /// The next layer's experts in pinned memory. They are read only with Experts::next_ids.
    const std::uint8_t* next_blobs = nullptr;
    int next_blob_bytes = 0;
    /// Each blob that crosses PCIe is preceded by this share of other blobs, to stand for a slower link.
    float padding = 0;
    ExpertAccess* access_log = nullptr;  ///< [picks], written
    /// 0 at the start of a step. A GPU that sees the step aborted sets it, and leaves the queue alone after
    /// that.
    std::int32_t* aborted = nullptr;
  } decode;

  /// In prefill, the host has read the routing, and has uploaded each expert or kept it for the CPU.
  struct Prefill {
    /// [experts], in staging memory. Only an expert with at most kThinRows rows may be kAbsent.
    const std::int32_t* offsets = nullptr;
    /// The op calls this once its products are queued. It leaves the absent experts' outputs in the queue.
    const FunctionRef<void()>* host_work = nullptr;
  } prefill;
};

}  // namespace varve::ops
