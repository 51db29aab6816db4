// The one place that chooses a back end.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "ops/backend.h"

namespace varve::engine {

struct DeviceChoice {
  enum class Kind : std::uint8_t { kAuto, kCpu, kReference, kCuda };

  Kind kind = Kind::kAuto;
  int index = 0;  ///< Of the card.

  /// Takes any letter case, and `cuda` for `cuda:0`.
  static DeviceChoice parse(std::string_view text);
};

struct Device {
  std::string name;  ///< As --device spells it.
  std::unique_ptr<ThreadPool> threads;
  std::unique_ptr<ops::Backend> backend;

  [[nodiscard]] std::string description() const { return name + " (" + backend->description() + ")"; }
};

/// With 0 threads, takes one for each physical core.
Device open_device(DeviceChoice choice, int threads);

}  // namespace varve::engine
