// Floats that one block hands to another block of the same kernel.
//
// Each word says by itself whether it has been written, so no fence and no counter come between the two. That
// takes one trip through the L2 cache, which is less than the end of a kernel and the start of the next.
#pragma once

#include "backends/gpu/wave/signals.h"

namespace varve::gpu::VARVE_TARGET::mailbox {

/// A signalling NaN, which no arithmetic gives. Every word holds it between kernels.
constexpr std::int32_t kEmpty = 0x7F800001;
constexpr int kWords = 48 << 10;

/// Waits for the first `count` of the words that lie `stride` apart, takes their values, and empties them.
/// The blocks that write them wait for nothing, and come earlier in the grid.
template <int kMost>
VARVE_DEVICE void take(float* first, int stride, int count, float (&values)[kMost]) {
  auto* const words = reinterpret_cast<std::int32_t*>(first);
  for (bool is_waiting = true; is_waiting;) {
    VARVE_UNROLL
    for (int i = 0; i < kMost; ++i)
      values[i] = bits_as<float>(i < count ? wave::peek(words + i * stride) : 0);
    is_waiting = false;
    VARVE_UNROLL
    for (const float value : values) is_waiting |= bits_as<std::int32_t>(value) == kEmpty;
  }
  VARVE_UNROLL
  for (int i = 0; i < kMost; ++i) {
    if (i < count) words[i * stride] = kEmpty;
  }
}

}  // namespace varve::gpu::VARVE_TARGET::mailbox
