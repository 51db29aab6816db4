#pragma once

#include "gpu/wave/wave.h"
#include "ops/exact_expert.h"

namespace varve::gpu::VARVE_TARGET {

using Quad = Pack<float, 4>;

/// A product's input. An activation function is applied as it is read, which saves a kernel.
struct Input {
  enum class Kind : std::uint8_t { kPlain, kSwiglu, kSilu };

  const float* values = nullptr;
  Kind kind = Kind::kPlain;
  const float* up = nullptr;  ///< kSwiglu gives silu(values) * up.
  float scale = 1;            ///< kSilu gives silu(values * scale).

  /// Values [4 * quad, 4 * quad + 4).
  [[nodiscard]] VARVE_DEVICE Quad read(std::int64_t quad) const {
    Quad x = load_pack<4>(values + 4 * quad);
    if (kind == Kind::kSwiglu) {
      const Quad factor = load_pack<4>(up + 4 * quad);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) x[i] = ops::exact::swiglu(x[i], factor[i]);
    } else if (kind == Kind::kSilu) {
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) x[i] = wave::silu(x[i] * scale);
    }
    return x;
  }
};

}  // namespace varve::gpu::VARVE_TARGET
