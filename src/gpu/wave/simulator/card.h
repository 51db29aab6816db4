#pragma once

#include <atomic>
#include <cstdint>

namespace varve::gpu {

/// The memory of the card that all simulated back ends share. A test may change it, as another program would.
struct SimulatedCard {
  std::atomic<std::int64_t> total_bytes = std::int64_t{16} << 30;
  std::atomic<std::int64_t> used_bytes = 0;
  std::atomic<std::int64_t> peak_bytes = 0;
  std::atomic<std::int64_t> pinnable_bytes = std::int64_t{1} << 40;  ///< What is left for ops::Link::pin.
};

inline SimulatedCard simulated_card;

}  // namespace varve::gpu
