// What every quantised format unpacks to, and the bit work that the formats share. It mirrors quant/group.h,
// with one matrix row in each lane.
#pragma once

#include "backends/cpu/kernels/lane_rows.h"
#include "quant/group.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

using quant::kGroupValues;
using quant::kGroupWords;
using quant::Type;

/// 32 consecutive weights of each lane's row. With h the part of the group that it lies in, weight i is
///
///   scale * steps[h] * (code i - bias) - min * min_steps[h]
struct Group {
  Word codes[kGroupWords];
  Floats scale;
  Floats steps[2];
  Floats min;
  Floats min_steps[2];
};

/// What the product kernels need to know of a format.
struct GroupShape {
  int top = 0;    ///< No code is larger.
  int steps = 0;  ///< In a group: none, one, or one for each half.
  bool has_min = false;
};

/// Each quantised type has one, with `kShape`, `kBias` and `unpack(block, take)`. That calls `take(index,
/// group)` for each group of the block, in any order, and reads nothing outside the block.
template <Type kType>
struct Format;

template <int kTop, int kBiasOf, int kSteps = 0, bool kHasMin = false>
struct FormatTraits {
  static constexpr GroupShape kShape{kTop, kSteps, kHasMin};
  static constexpr int kBias = kBiasOf;
};

/// Four indices into a code book: byte i of `low` and of `high` make up the ith.
struct BookIndices {
  Word low;
  Word high;
};

template <Type kType>
constexpr int kBlockGroups = quant::block_size(kType).values / kGroupValues;

/// A span is this many adjacent groups of weights, which is a whole number of blocks in every format.
constexpr int kSpanGroups = 8;

/// In a block of any format with a code book.
constexpr int kBookGroups = 8;

constexpr std::uint32_t kEachByte = 0x01010101;

/// Moves bit `from` to bit `to`, and keeps what `mask` covers.
HWY_INLINE Word moved(Word word, int from, int to, std::uint32_t mask) {
  return (from >= to ? hn::ShiftRightSame(word, from - to) : hn::ShiftLeftSame(word, to - from)) &
         splat_word(mask);
}

/// Bits [first, first + count).
HWY_INLINE Word bits(Word word, int first, int count) {
  return first + count == 32 ? hn::ShiftRightSame(word, first) : moved(word, first, 0, (1U << count) - 1);
}

/// The same field of each of the four bytes, placed from their bit `to` upwards.
HWY_INLINE Word byte_fields(Word word, int first, int count, int to = 0) {
  return moved(word, first, to, (((1U << count) - 1) << to) * kEachByte);
}

HWY_INLINE Floats to_floats(Word word) { return hn::ConvertTo(kF32, hn::BitCast(kI32, word)); }

/// Each byte of `indices` picks one of 16 in `table`.
HWY_INLINE Word look_up_bytes(Word table, Word indices) {
  return hn::BitCast(kU32, hn::TableLookupBytes(hn::BitCast(kU8, table), hn::BitCast(kU8, indices)));
}

/// Each byte of `order` names the byte of the lane's word that takes its place.
HWY_INLINE Word shuffle_bytes(Word word, std::uint32_t order) {
  return look_up_bytes(word, hn::Dup128VecFromValues(kU32, order, order + 4 * kEachByte,
                                                     order + 8 * kEachByte, order + 12 * kEachByte));
}

/// Each of the four bytes comes from `set` or from `clear`, as its bit in the given nibble of `flags` says.
HWY_INLINE Word select_bytes(Word flags, int nibble, Word set, Word clear) {
  const auto is_set = hn::TestBit(hn::BitCast(kU8, shuffle_bytes(flags, nibble / 2 * kEachByte)),
                                  hn::BitCast(kU8, splat_word(0x08040201U << (nibble % 2 * 4))));
  return hn::BitCast(kU32, hn::IfThenElse(is_set, hn::BitCast(kU8, set), hn::BitCast(kU8, clear)));
}

/// Four fields of `count` bits from bit `first`, each at the bottom of a byte. The bits above them are
/// arbitrary.
HWY_INLINE Word spread_fields(Word word, int first, int count) {
#if HWY_TARGET == HWY_AVX3_DL
  const std::uint64_t shifts = first * kEachByte + count * 0x03020100U;
  const auto both_lanes = static_cast<std::int64_t>(shifts | (shifts + 32 * kEachByte) << 32);
  return Word{_mm512_multishift_epi64_epi8(_mm512_set1_epi64(both_lanes), word.raw)};
#else
  const Word fields = hn::ShiftRightSame(word, first);
  const auto pairs =
      hn::OddEven(hn::BitCast(kU16, hn::ShiftLeftSame(fields, 16 - 2 * count)), hn::BitCast(kU16, fields));
  const Word even = hn::BitCast(kU32, pairs);
  return hn::BitwiseIfThenElse(splat_word(0x00FF00FF), even, hn::ShiftLeftSame(even, 8 - count));
#endif
}

/// The four fields of two bits in one of a word's bytes, each as a byte.
HWY_INLINE Word two_bit_fields(Word word, int byte) {
#if HWY_TARGET == HWY_AVX2
  // Each byte gets the nibble with its field, keeps that field, and has a table move it down.
  const auto halves = [](Word odd, Word even) HWY_ATTR {
    return hn::BitCast(kU32, hn::OddEven(hn::BitCast(kU16, odd), hn::BitCast(kU16, even)));
  };
  const Word nibbles = byte < 2 ? halves(hn::ShiftLeft<12>(word), word)
                                : halves(hn::ShiftRight<4>(word), hn::ShiftRight<16>(word));
  const Word fields = shuffle_bytes(nibbles, 0x02020000 + byte % 2 * kEachByte) & splat_word(0x0C030C03);
  return look_up_bytes(hn::Dup128VecFromValues(kU32, 0x03020100, 1, 2, 3), fields);
#else
  return byte_fields(spread_fields(word, 8 * byte, 2), 0, 2);
#endif
}

/// Word `index` of 32 codes whose first half is in the low nibbles of 16 bytes, and the rest in the high
/// ones.
HWY_INLINE Word nibble_codes(const Word* packed, int index) {
  return byte_fields(packed[index % 4], index / 4 * 4, 4);
}

/// 16 signed levels plus `bias`, as a table for `look_up_bytes`.
HWY_INLINE Word level_table(const quant::Words<4>& levels, int bias) {
  const auto signed_table =
      hn::BitCast(kU8, hn::Dup128VecFromValues(kU32, levels[0], levels[1], levels[2], levels[3]));
  return hn::BitCast(kU32, signed_table + hn::Set(kU8, bias));
}

/// Sets the codes to the signed levels that such nibbles pick, plus `bias`.
HWY_INLINE void look_up_nibbles(const Word* packed, const quant::Words<4>& levels, int bias, Group& group) {
  const Word table = level_table(levels, bias);
  VARVE_UNROLLED
  for (int i = 0; i < kGroupWords; ++i) group.codes[i] = look_up_bytes(table, nibble_codes(packed, i));
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
