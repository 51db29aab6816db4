// The primitives of the products that are compiled only for AVX2.
#pragma once

#include "backends/cpu/kernels/lane_rows.h"
#include "quant/group.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

HWY_INLINE Word load_word(const std::uint8_t* at) { return hn::BitCast(kU32, hn::LoadU(kU8, at)); }

/// 16 bytes for each half of a vector.
HWY_INLINE Word load_halves(const std::uint8_t* lower, const std::uint8_t* upper) {
  return Word{
      _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(upper), reinterpret_cast<const __m128i*>(lower))};
}

/// Two words, again and again.
HWY_INLINE Word splat_pair(const void* pair) {
  return hn::BitCast(kU32, hn::Set(hn::ScalableTag<std::uint64_t>{},
                                   quant::load<std::uint64_t>(static_cast<const std::uint8_t*>(pair))));
}

/// Eight f16 values as floats.
HWY_INLINE Floats promote_f16(__m128i halves) { return Floats{_mm256_cvtph_ps(halves)}; }

/// Negates each byte of `values` whose byte of `signs` is negative, and clears it where that is zero.
HWY_INLINE Word with_signs_of(Word signs, Word values) {
  return Word{_mm256_sign_epi8(values.raw, signs.raw)};
}

/// Takes pairs of words apart. In each half, the result has the two pairs of `first` and then those of
/// `second`.
HWY_INLINE Words<2> split_pairs(Word first, Word second) {
  const __m256 left = hn::BitCast(kF32, first).raw;
  const __m256 right = hn::BitCast(kF32, second).raw;
  return {{hn::BitCast(kU32, Floats{_mm256_shuffle_ps(left, right, 0x88)}),
           hn::BitCast(kU32, Floats{_mm256_shuffle_ps(left, right, 0xDD)})}};
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
