// How a block of Q2_0 or IQ4_NL from each row of a panel meets one input row. In both formats, a block is an
// f16 scale and 16 bytes of codes.
//
// The codes are not transposed into one row for each lane, as in other panels. A row's lanes are added up
// afterwards, which takes fewer shuffles. Every step is begun well before its result is wanted, since the
// core would otherwise fill up with work that waits.
#pragma once

#include <cstddef>
#include <type_traits>

#include "backends/cpu/kernels/avx2.h"
#include "backends/cpu/kernels/group.h"
#include "backends/cpu/kernels/inputs.h"
#include "backends/cpu/kernels/short_blocks/column.h"
#include "quant/plain_formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// Each format has:
///
/// - `Input`, and `prepare(groups, input)`, which makes it from the InputGroups that a block meets.
/// - `fetch(column)`, which loads a column's codes.
/// - `add_terms(codes, next, scales, input, sums)`, which adds ops::exact::group_term to one vector of `sums`
///   for each group of a block. It replaces `codes` with those of the column `next`.
/// - `row_totals(even, odd)`, which finishes the contract's fold from the totals of the even and of the odd
///   vectors of sums. Its result has a row in each lane.
template <Type kType, bool kVnni>
struct ShortBlocks;

/// A vector has both groups of a *quad* of rows. Quad 0 is rows 0, 1, 4 and 5, and quad 1 is the others.
template <bool kVnni>
struct ShortBlocks<Type::Q2_0, kVnni> {
  /// Each pair has a word of the first group and one of the second.
  struct alignas(Word) Input {
    std::uint32_t codes[kGroupWords][2];
    float step_and_sum[2][2];
  };

  static HWY_INLINE void prepare(const InputGroup* groups, Input& input) {
    // A mask takes the same field from four bytes, and those are every fourth weight.
    const Word order = hn::Dup128VecFromValues(kU32, 0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703);
    const Word first = look_up_bytes(hn::LoadU(kU32, groups[0].codes), order);
    const Word second = look_up_bytes(hn::LoadU(kU32, groups[1].codes), order);
    hn::Store(hn::InterleaveLower(kU32, first, second), kU32, input.codes[0]);
    hn::Store(hn::InterleaveUpper(kU32, first, second), kU32, input.codes[kGroupWords / 2]);
    static_assert(offsetof(InputGroup, sum) == offsetof(InputGroup, step) + sizeof(float));
    _mm_store_ps(input.step_and_sum[0],
                 _mm_unpacklo_ps(_mm_loadu_ps(&groups[0].step), _mm_loadu_ps(&groups[1].step)));
  }

  static HWY_INLINE Words<4> fetch(const BlockColumn& column) {
    Words<4> codes;
    VARVE_UNROLLED
    for (int quad = 0; quad < 2; ++quad) fetch_quad(column, quad, codes);
    return codes;
  }

  static HWY_INLINE void add_terms(Words<4>& codes, const BlockColumn& next, Floats scales,
                                   const Input& input, Floats* sums) {
    Words<4> packed = codes;
    // Odd fields stay in place, with their codes times four, and have their own sums. That saves two shifts
    // in three.
    Dots dots[2][2];
    VARVE_UNROLLED
    for (int i = 0; i < kGroupWords; ++i) {
      const int word = i / 2 % 2;
      const int odd = i % 2;
      Word inputs = splat_pair(input.codes[i]);
      make_opaque(inputs);
      if (i % 4 == 2) fetch_quad(next, i / 4, codes);
      VARVE_UNROLLED
      for (int quad = 0; quad < 2; ++quad) {
        Word& own = packed.word[2 * quad + word];
        if (i < 2) dots[quad][odd] = hn::Zero(hn::DFromV<Dots>{});
        add_products(byte_fields(own, 2 * odd, 2, 2 * odd), inputs, dots[quad][odd]);
        if (i < 4 && odd == 1) {
          own = hn::ShiftRight<4>(own);
          make_opaque(own);
        }
      }
    }

    const Floats step = hn::BitCast(kF32, splat_pair(input.step_and_sum[0]));
    const Floats sum = hn::BitCast(kF32, splat_pair(input.step_and_sum[1]));
    VARVE_UNROLLED
    for (int quad = 0; quad < 2; ++quad) {
      const Ints dot = widen(dots[quad][0] + hn::ShiftRight<2>(dots[quad][1]));
      const Floats scale =
          quad == 0 ? hn::InterleaveLower(kF32, scales, scales) : hn::InterleaveUpper(kF32, scales, scales);
      // The format's bias is 1.
      sums[quad] += step * (scale * (hn::ConvertTo(kF32, dot) - sum));
    }
  }

  static HWY_INLINE Floats row_totals(Floats even, Floats odd) {
    const Words<2> groups = split_pairs(hn::BitCast(kU32, even), hn::BitCast(kU32, odd));
    return hn::BitCast(kF32, groups[0]) + hn::BitCast(kF32, groups[1]);
  }

 private:
  using Dots = std::conditional_t<kVnni, Ints, Shorts>;

  static HWY_INLINE void fetch_quad(const BlockColumn& column, int quad, Words<4>& codes) {
    Words<2> words = split_pairs(column.codes(2 * quad), column.codes(2 * quad + 1));
    VARVE_UNROLLED
    for (int i = 0; i < 2; ++i) {
      make_opaque(words.word[i]);
      codes.word[2 * quad + i] = words[i];
    }
  }

  static HWY_INLINE void add_products(Word codes, Word inputs, Dots& dots) {
    if constexpr (kVnni) {
      add_quads_with_vnni(codes, inputs, dots);
    } else {
      dots += Shorts{_mm256_maddubs_epi16(codes.raw, inputs.raw)};
    }
    make_opaque(dots);
  }

  static HWY_INLINE Ints widen(Ints dots) { return dots; }
  static HWY_INLINE Ints widen(Shorts dots) { return hn::WidenMulPairwiseAdd(kI32, dots, hn::Set(kI16, 1)); }
};

/// One factor of a byte product must be unsigned. With VNNI, a bias makes the levels so. Short sums would
/// overflow then, so without it the levels take the inputs' signs, and meet their magnitudes.
template <bool kVnni>
struct ShortBlocks<Type::IQ4_NL, kVnni> {
  struct alignas(Word) Input {
    std::uint32_t codes[kGroupWords];
    std::uint32_t magnitudes[kGroupWords];  ///< Only without VNNI.
    float step;
    float bias_dot;  ///< Only with VNNI.
  };

  static HWY_INLINE void prepare(const InputGroup* group, Input& input) {
    const Word codes = hn::LoadU(kU32, group->codes);
    hn::Store(codes, kU32, input.codes);
    input.step = group->step;
    if constexpr (kVnni) {
      input.bias_dot = group->sum * kBias;
    } else {
      hn::Store(hn::BitCast(kU32, hn::Abs(hn::BitCast(kI8, codes))), kU32, input.magnitudes);
    }
  }

  static HWY_INLINE Words<4> fetch(const BlockColumn& column) {
    return {{column.codes(0), column.codes(1), column.codes(2), column.codes(3)}};
  }

  static HWY_INLINE void add_terms(Words<4>& codes, const BlockColumn& next, Floats scales,
                                   const Input& input, Floats* sums) {
    Words<2> upcoming = take_levels(codes, 0, next);
    Words<4> dots;
    VARVE_UNROLLED
    for (int row = 0; row < 4; ++row) {
      const Words<2> levels = upcoming;
      if (row < 3) upcoming = take_levels(codes, row + 1, next);
      dots.word[row] = hn::BitCast(kU32, lane_dots(levels, input));
      if (row % 2 == 1) dots.word[row] = add_pairs(dots[row - 1], dots[row]);
      make_opaque(dots.word[row]);
    }
    const Floats dot = to_floats(add_pairs(dots[1], dots[3]));
    *sums += splat(input.step) * (scales * (kVnni ? dot - splat(input.bias_dot) : dot));
  }

  static HWY_INLINE Floats row_totals(Floats even, Floats odd) { return even + odd; }

 private:
  static constexpr int kBias = kVnni ? 128 : 0;

  /// Returns the levels of the low and of the high nibbles of a word of `codes`, which it refills from
  /// `next`.
  static HWY_INLINE Words<2> take_levels(Words<4>& codes, int row, const BlockColumn& next) {
    Words<2> levels;
    VARVE_UNROLLED
    for (int half = 0; half < 2; ++half) {
      levels.word[half] =
          look_up_bytes(level_table(quant::non_linear_levels(), kBias), byte_fields(codes[row], 4 * half, 4));
      make_opaque(levels.word[half]);
    }
    codes.word[row] = next.codes(row);
    make_opaque(codes.word[row]);
    return levels;
  }

  /// The four lanes of each half add up to one row's dot.
  static HWY_INLINE Ints lane_dots(const Words<2>& levels, const Input& input) {
    Ints dots = hn::Zero(kI32);
    VARVE_UNROLLED
    for (int half = 0; half < 2; ++half) {
      const Word inputs = hn::LoadDup128(kU32, row_at(input.codes, half, 4));
      if constexpr (kVnni) {
        add_quads_with_vnni(levels[half], inputs, dots);
      } else {
        const Word magnitudes = hn::LoadDup128(kU32, row_at(input.magnitudes, half, 4));
        const Shorts pairs{_mm256_maddubs_epi16(magnitudes.raw, with_signs_of(inputs, levels[half]).raw)};
        dots += hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1));
      }
    }
    return dots;
  }

  /// In each half, the result has the sums of the two pairs of `first` and then those of `second`.
  static HWY_INLINE Word add_pairs(Word first, Word second) {
    const Words<2> words = split_pairs(first, second);
    return words[0] + words[1];
  }
};

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
