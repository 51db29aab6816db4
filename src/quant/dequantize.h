#pragma once

#include <cstdint>
#include <span>

#include "quant/type.h"

namespace varve::quant {

/// Decodes `out.size()` values, a whole number of blocks, from `blocks`.
void dequantize(Type type, const std::uint8_t* blocks, std::span<float> out);

}  // namespace varve::quant
