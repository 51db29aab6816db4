// The two 16-bit float formats, held as their bits.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace varve {

VARVE_PORTABLE float from_f16(std::uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  // The product moves the exponent to its new bias, and normalises a subnormal.
  const std::uint32_t magnitude = (bits & 0x7FFFU) << 13;
  const std::uint32_t widened = magnitude >= (0x7C00U << 13)
                                    ? magnitude | 0x7F800000U
                                    : bits_as<std::uint32_t>(bits_as<float>(magnitude) * 0x1p112F);
  return bits_as<float>(widened | ((bits & 0x8000U) << 16));
#endif
}

/// Rounds to nearest even. A value beyond the format's range becomes the largest finite one.
VARVE_PORTABLE std::uint16_t to_f16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t bits = 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(fminf(fmaxf(value, -65504.0F), 65504.0F)));
  return bits;
#else
  const std::uint32_t sign = (bits_as<std::uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = __builtin_fabsf(value);
  if (!(magnitude < 65504.0F)) return static_cast<std::uint16_t>(sign | 0x7BFFU);
  if (magnitude < 0x1p-14F) {
    // Adding one half leaves exactly the subnormal's ten bits at the bottom of the mantissa.
    return static_cast<std::uint16_t>(sign | (bits_as<std::uint32_t>(magnitude + 0.5F) & 0x7FFU));
  }
  const std::uint32_t rebiased = bits_as<std::uint32_t>(magnitude) - (112U << 23);
  return static_cast<std::uint16_t>(sign | ((rebiased + 0xFFFU + ((rebiased >> 13) & 1U)) >> 13));
#endif
}

/// Rounds to nearest even. Every NaN becomes the same one, since processors disagree on their payloads.
VARVE_PORTABLE std::uint16_t to_bf16(float value) {
  const auto bits = bits_as<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return 0x7FFF;
  return static_cast<std::uint16_t>((bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

VARVE_PORTABLE float from_bf16(std::uint16_t bits) { return bits_as<float>(std::uint32_t{bits} << 16); }

}  // namespace varve
