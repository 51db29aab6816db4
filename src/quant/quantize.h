#pragma once

#include <cstdint>
#include <span>

namespace varve::quant {

/// Encodes a whole number of blocks.
void quantize_q8_0(std::span<const float> values, std::uint8_t* blocks);

}  // namespace varve::quant
