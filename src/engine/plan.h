// What a run will hold, and whether that fits: pure functions, which answer before anything is loaded.
#pragma once

#include <cstdint>
#include <string>

#include "model/network.h"
#include "varve/engine.h"

namespace varve::engine {

/// Throws for a number out of range, and for a context that the model cannot take. Fills in the context.
Settings checked_settings(Settings settings, const model::Geometry& geometry, const std::string& file_name);

struct DeviceFacts {
  std::string description;
  bool is_host = false;
  ops::KvFormat kv_format = ops::KvFormat::kF16;
  ops::DeviceMemory memory;
};

struct Plan {
  model::Capacity capacity;
  std::int64_t weights = 0;  ///< None on the host, where they stay in the file.
  model::Footprint footprint;
  std::int64_t scratch = 0;  ///< Left to the back end.

  [[nodiscard]] std::int64_t bytes() const { return weights + footprint.total() + scratch; }
};

/// Takes checked settings. If the run does not fit, throws with the numbers, and with flags that would fit.
Plan plan_memory(const model::Geometry& geometry, std::int64_t weight_bytes, const Settings& settings,
                 int sequences, const DeviceFacts& device);

}  // namespace varve::engine
