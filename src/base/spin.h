// Waits that are too short to sleep through.
#pragma once

#include <chrono>

namespace varve {

inline void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Calls `idle` until `ready()`, for at most about `limit`.
template <class Ready, class Idle>
bool poll(const Ready& ready, std::chrono::microseconds limit, const Idle& idle) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    idle();
  }
  return true;
}

}  // namespace varve
