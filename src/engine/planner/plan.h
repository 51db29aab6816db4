// The memory plan: what goes on the device, what in RAM, and what stays on disk. It is a pure function of the
// model, the settings and a DeviceInfo, so it answers before anything is loaded.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "engine/offload/layout.h"
#include "engine/offload/placement.h"
#include "engine/offload/sublayers.h"
#include "engine/planner/device_info.h"
#include "model/network.h"
#include "varve/settings.h"

namespace varve::engine {

/// The most chunks in a prefill batch. Far fewer already take longer than the upload of a layer's experts.
constexpr int kMaxBatchChunks = 8;

/// What plans assume of a disk that weights are read from.
constexpr double kDiskBytesPerSecond = 2e9;

/// Returns the size of a workspace that serves any one image, or any `chunks` chunks beside `weight_bytes` of
/// streamed weights.
std::int64_t chunk_workspace(const model::ModelConfig& config, const model::Capacity& capacity,
                             int chunks = 1, std::int64_t weight_bytes = 0);

/// What a plan needs to know of a model's weights.
struct WeightSizes {
  static WeightSizes of(const model::Weights& weights, const model::ModelConfig& config);

  std::int64_t dense = 0;
  ExpertShape experts;
  std::int64_t tables = 0;
  std::int64_t embeddings = 0;  ///< Weights::embedding_bytes
  std::int64_t conversion = 0;  ///< Weights::conversion_bytes
  ExpertShape mtp_shape;    ///< The MTP block's routed experts, as one layer. They are not part of `dense`.
  SublayerSizes sublayers;  ///< The part of `dense` that can be offloaded.
};

/// A cap of 0 is none.
inline std::int64_t capped(std::int64_t bytes, std::int64_t cap) {
  return cap > 0 ? std::min(bytes, cap) : bytes;
}

struct Plan {
  model::Capacity capacity;
  Placement placement;
  int threads = 0;

  /// Bytes on the device, which may be the host.
  struct {
    std::int64_t driver = 0;  ///< The driver's own memory, with kernels and graphs.
    std::int64_t dense = 0;
    std::int64_t experts = 0;  ///< 0 with an expert cache.
    std::int64_t state = 0;
    /// The pool holds `kv`, `workspace` and `cache`, and they may overlap: the expert cache lends its memory
    /// to KV pages, to the workspace, and to the state slots of all sequences but one.
    std::int64_t pool = 0;
    std::int64_t kv = 0;         ///< For all sequences together, and at least one full context.
    std::int64_t workspace = 0;  ///< The least that a chunk needs.
    std::int64_t cache = 0;

    [[nodiscard]] std::int64_t total() const { return driver + dense + experts + state + pool; }
  } device;

  /// Bytes on the host, apart from those in `device`.
  struct {
    std::int64_t program = 0;  ///< The program and its buffers.
    std::int64_t dense = 0;    ///< Offloaded sublayers.
    std::int64_t experts = 0;
    std::int64_t prompt_cache = 0;  ///< Its size when full. Preempted requests use it too.

    [[nodiscard]] std::int64_t total() const { return program + dense + experts + prompt_cache; }
  } host;

  /// Bytes that are read from the model's file when they are needed.
  struct {
    std::int64_t dense = 0;
    std::int64_t experts = 0;
    std::int64_t tables = 0;
  } file;

  std::int64_t vram_limit = 0;  ///< 0 on the host.
  std::int64_t ram_limit = 0;
  std::int64_t spare_ram = 0;  ///< What the plan leaves free, beside the desktop's share.
  std::vector<std::string> notes;

  [[nodiscard]] std::int64_t vram() const { return vram_limit > 0 ? device.total() : 0; }
  [[nodiscard]] std::int64_t ram() const { return host.total() + (vram_limit > 0 ? 0 : device.total()); }
  [[nodiscard]] bool fits() const { return vram() <= vram_limit && ram() <= ram_limit; }
};

/// Takes checked settings. A dense model gets layers on the CPU only if it fits in no other way. If the run
/// does not fit, throws with the numbers, and with flags that would fit.
Plan plan_memory(const model::ModelConfig& config, const WeightSizes& weights, const Settings& settings,
                 const DeviceInfo& device);
/// Returns no plan where `plan_memory` would throw. The plan has at most `most_pages` KV pages, unless one
/// full context takes more.
std::optional<Plan> try_plan(const model::ModelConfig& config, const WeightSizes& weights,
                             const Settings& settings, const DeviceInfo& device,
                             int most_pages = std::numeric_limits<int>::max());

/// Returns the contexts that the planner tries, the longest first.
std::vector<int> contexts_to_try(const Settings& settings, const model::ModelConfig& config);
/// Adds a note to the plan if its context is shorter than the wanted one.
void note_context(Plan& plan, const Settings& settings, const model::ModelConfig& config);

}  // namespace varve::engine
