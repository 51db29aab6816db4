#include "quant/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "quant/group.h"

namespace varve::quant {

void quantize_q8_0(std::span<const float> values, std::uint8_t* blocks) {
  constexpr float kTop = 127;
  for (; !values.empty(); values = values.subspan(kGroupValues)) {
    float peak = 0;
    for (const float value : values.first(kGroupValues)) peak = std::max(peak, std::abs(value));
    const std::uint16_t scale = to_f16(peak / kTop);
    std::memcpy(blocks, &scale, sizeof(scale));
    blocks += sizeof(scale);
    // Dividing by the rounded scale takes its rounding out of the error.
    const float inverse = scale == 0 ? 0 : 1 / from_f16(scale);
    for (const float value : values.first(kGroupValues)) {
      const float code = std::min(kTop, std::max(-kTop, value * inverse));
      *blocks++ = static_cast<std::uint8_t>(static_cast<int>(code + std::copysign(0.5F, code)));
    }
  }
}

}  // namespace varve::quant
