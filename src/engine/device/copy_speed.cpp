#include "engine/device/copy_speed.h"

#include <algorithm>
#include <chrono>

namespace varve::engine {

double measure_copies(ops::CopyStream& copy_stream, std::byte* device, std::span<const std::byte> source) {
  constexpr int kTrials = 4;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    copy_stream.send(device, source.data(), source.size());
    copy_stream.finish();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(source.size()) / seconds.count());
  }
  return best;
}

}  // namespace varve::engine
