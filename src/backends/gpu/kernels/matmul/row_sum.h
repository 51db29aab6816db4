// The weighted sum of a lone decode row's experts, by further blocks of the kernel that multiplies them.
#pragma once

#include "backends/gpu/wave/mailbox.h"
#include "ops/experts.h"

namespace varve::gpu::VARVE_TARGET {

struct RowSum {
  int width = 0;  ///< 0 if there is nothing to add up.
  ops::Routing routing;
  const float* shared_logit = nullptr;
  float* terms = nullptr;  ///< [1 + used, width], in the mailbox. The shared network's comes first.
  float* output = nullptr;

  /// It has the bits of the kernel `sum_outputs`.
  VARVE_DEVICE void add_up(int column) const {
    constexpr int kMost = ops::Routing::kMaxUsed;
    if (column >= width) return;
    float weights[kMost];
    VARVE_UNROLL
    for (int i = 0; i < kMost; ++i) weights[i] = i < routing.used ? routing.weights[i] : 0;
    const float gate = wave::sigmoid(*shared_logit);
    float values[1 + kMost];
    mailbox::take(terms + column, width, 1 + routing.used, values);
    float total = 0;
    VARVE_UNROLL
    for (int i = 0; i < kMost; ++i) total = i < routing.used ? total + weights[i] * values[1 + i] : total;
    output[column] = total + gate * values[0];
  }
};

}  // namespace varve::gpu::VARVE_TARGET
