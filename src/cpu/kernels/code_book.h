// Looks up four code book entries in each lane at once.
//
// Gathers are slow on most processors. AVX-512 searches the book with byte permutes instead, for which an
// entry shrinks to two bytes: it has 4 values of at most 16 levels, or 8 values of at most 4. Other targets
// load entries one by one.
#pragma once

#include <cstddef>
#include <span>

#include "cpu/kernels/group.h"
#include "quant/code_books.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

template <int kEntries, int kEntryWords>
class CodeBook {
 public:
  /// Its values come out with `bias` added.
  CodeBook(Type type, int bias);

  /// Byte i of `low` and of `high` make up the index of the ith entry. Writes 4 * kEntryWords words.
  HWY_INLINE void look_up(Word low, Word high, Word* values) const;

 private:
#if HWY_TARGET == HWY_AVX3_DL
  static constexpr int kFieldBits = 4 / kEntryWords;
  static constexpr int kPermuteBytes = 128;

  /// Entry `first + index` of both planes, for indices below `kCount`.
  template <int kCount>
  HWY_INLINE Words<2> search(int first, Word low, Word high) const;

  alignas(kCacheLine) std::uint8_t planes_[2][kEntries] = {};
  /// Repeated, so that the bits above a field do not matter.
  alignas(kCacheLine) std::uint8_t levels_[64] = {};
#else
  using Entry = hwy::UnsignedFromSize<4 * kEntryWords>;

  Entry entries_[kEntries] = {};
#endif
};

#if HWY_TARGET == HWY_AVX3_DL

template <int kEntries, int kEntryWords>
CodeBook<kEntries, kEntryWords>::CodeBook(Type type, int bias) {
  constexpr int kFields = 8 / kFieldBits;
  std::uint8_t* const levels = levels_;
  std::uint8_t* levels_end = levels;
  int index = 0;
  for (const std::byte value : std::as_bytes(quant::code_book(type))) {
    const auto level = static_cast<std::uint8_t>(static_cast<int>(value) + bias);
    std::uint8_t* const found = std::find(levels, levels_end, level);
    if (found == levels_end) *levels_end++ = level;
    planes_[index / kFields % 2][index / kFields / 2] |= (found - levels) << (index % kFields * kFieldBits);
    ++index;
  }
  for (int i = 0; i < std::ssize(levels_); ++i) levels_[i] = levels_[i % (1 << kFieldBits)];
}

template <int kEntries, int kEntryWords>
template <int kCount>
HWY_INLINE Words<2> CodeBook<kEntries, kEntryWords>::search(int first, Word low, Word high) const {
  Words<2> found;
  if constexpr (kCount == kPermuteBytes) {
    VARVE_UNROLLED
    for (int i = 0; i < 2; ++i) {
      const std::uint8_t* part = planes_[i] + first;
      found.word[i].raw =
          _mm512_permutex2var_epi8(_mm512_load_si512(part), low.raw, _mm512_load_si512(part + 64));
    }
  } else {
    constexpr int kHalf = kCount / 2;
    const __mmask64 is_upper = kHalf == kPermuteBytes
                                   ? _mm512_movepi8_mask(low.raw)
                                   : _mm512_test_epi8_mask(high.raw, _mm512_set1_epi8(kHalf >> 8));
    const Words<2> lower = search<kHalf>(first, low, high);
    const Words<2> upper = search<kHalf>(first + kHalf, low, high);
    VARVE_UNROLLED
    for (int i = 0; i < 2; ++i)
      found.word[i].raw = _mm512_mask_blend_epi8(is_upper, lower[i].raw, upper[i].raw);
  }
  return found;
}

template <int kEntries, int kEntryWords>
HWY_INLINE void CodeBook<kEntries, kEntryWords>::look_up(Word low, Word high, Word* values) const {
  Words<2> fields = search<kEntries>(0, low, high);
  if constexpr (kEntryWords == 1) {
    // Bring each entry's two bytes together: entries 0 and 2 in one word, 1 and 3 in the other.
    const Word even_bytes = splat_word(0x00FF00FF);
    fields = {{hn::BitwiseIfThenElse(even_bytes, fields[0], hn::ShiftLeft<8>(fields[1])),
               hn::BitwiseIfThenElse(even_bytes, hn::ShiftRight<8>(fields[0]), fields[1])}};
  }
  VARVE_UNROLLED
  for (int i = 0; i < 4 * kEntryWords; ++i) {
    const Word indices = spread_fields(fields[i % 2], i / 2 * 4 * kFieldBits, kFieldBits);
    values[i].raw = _mm512_permutexvar_epi8(indices.raw, _mm512_load_si512(levels_));
  }
}

#else

template <int kEntries, int kEntryWords>
CodeBook<kEntries, kEntryWords>::CodeBook(Type type, int bias) {
  int index = 0;
  for (const std::uint32_t word : quant::code_book(type)) {
    entries_[index / kEntryWords] |= Entry{word + bias * kEachByte} << (index % kEntryWords * 32);
    ++index;
  }
}

/// The entries at some indices, side by side. Entries of two words take every other index.
template <class Tag, class Entry>
HWY_INLINE hn::Vec<Tag> load_entries(Tag tag, const Entry* book, const volatile std::uint32_t* indices) {
  constexpr int kBlocks = hn::MaxLanes(Tag{}) * sizeof(Entry) / 16;
  if constexpr (kBlocks > 1) {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, load_entries(kHalf, book, indices + 2 * kBlocks),
                       load_entries(kHalf, book, indices));
  } else if constexpr (sizeof(Entry) == 8) {
    return hn::Dup128VecFromValues(tag, book[indices[0]], book[indices[2]]);
  } else {
    return hn::Dup128VecFromValues(tag, book[indices[0]], book[indices[1]], book[indices[2]],
                                   book[indices[3]]);
  }
}

template <int kEntries, int kEntryWords>
HWY_INLINE void CodeBook<kEntries, kEntryWords>::look_up(Word low, Word high, Word* values) const {
  // The indices go through memory, since loads are cheaper than moves out of a vector.
  HWY_ALIGN std::uint32_t indices[4][kLanes];
  VARVE_UNROLLED
  for (int i = 0; i < 4; ++i)
    hn::Store(bits(low, 8 * i, 8) | moved(high, 8 * i, 8, kEntries - 256), kU32, indices[i]);
  constexpr hn::ScalableTag<Entry> kTag;
  VARVE_UNROLLED
  for (int i = 0; i < 4; ++i) {
    const Word first = hn::BitCast(kU32, load_entries(kTag, entries_, indices[i]));
    if constexpr (kEntryWords == 1) {
      values[i] = first;
    } else {
      const Word second = hn::BitCast(kU32, load_entries(kTag, entries_, indices[i] + 1));
      values[2 * i] = hn::InterleaveEven(kU32, first, second);
      values[2 * i + 1] = hn::InterleaveOdd(kU32, first, second);
    }
  }
}

#endif

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
