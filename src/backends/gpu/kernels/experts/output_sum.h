// The weighted sum that ends ops::Experts. The next op on the residual may take it over from output_sum.cu.
#pragma once

#include <algorithm>

#include "backends/gpu/kernels/matmul/input.h"
#include "backends/gpu/runtime/context.h"
#include "ops/experts.h"

namespace varve::gpu::VARVE_TARGET {

struct OutputSum {
  int rows = 0;
  int width = 0;
  ops::Routing routing;
  const std::int32_t* places = nullptr;  ///< Of each pick in `routed`; null if they are in order.
  const float* routed = nullptr;
  const float* shared = nullptr;
  const float* shared_logit = nullptr;
  float* output = nullptr;

  /// Writes the output with a kernel of its own.
  void launch(Context& context) const;

  /// Adds up a row's quads that start at `column(0)`, `column(1)` and so on, with the loads of `kBatch` picks
  /// in flight. Quads past the row's end repeat its last. The whole wave calls it, and lane i knows pick i.
  template <int kBatch, int kQuads, class Column>
  VARVE_DEVICE void add_up(std::int64_t row, const Column& column, Quad (&totals)[kQuads]) const {
    const auto load = [&](const float* array, std::int64_t array_row, int quad) {
      return load_pack<4>(array + array_row * width + std::min(column(quad), width - 4));
    };
    const int used = routing.used;
    const std::int64_t pick = row * used + wave::lane();
    const float weight = wave::lane() < used ? routing.weights[pick] : 0;
    const int place = places != nullptr && wave::lane() < used ? places[pick] : static_cast<int>(pick);
    const float logit = shared_logit != nullptr ? shared_logit[row] : INFINITY;
    Quad shared_outputs[kQuads];
    VARVE_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      shared_outputs[quad] = shared != nullptr ? load(shared, row, quad) : Quad{};
      totals[quad] = {};
    }

    VARVE_UNROLL_BY(1)
    for (int first = 0; first < used; first += kBatch) {
      Quad outputs[kBatch][kQuads];
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int at = wave::shuffle(place, std::min(first + i, used - 1));
        VARVE_UNROLL
        for (int quad = 0; quad < kQuads; ++quad) outputs[i][quad] = load(routed, at, quad);
      }
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const float factor = wave::shuffle(weight, first + i);
        VARVE_UNROLL
        for (int j = 0; j < 4 * kQuads; ++j) {
          float& total = totals[j / 4][j % 4];
          total = first + i < used ? total + factor * outputs[i][j / 4][j % 4] : total;
        }
      }
    }
    VARVE_UNROLL
    for (int j = 0; j < 4 * kQuads; ++j)
      totals[j / 4][j % 4] += wave::sigmoid(logit) * shared_outputs[j / 4][j % 4];
  }
};

}  // namespace varve::gpu::VARVE_TARGET
