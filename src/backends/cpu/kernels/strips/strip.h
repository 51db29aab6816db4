// A *strip* is the weight rows that one vector holds, with four lanes for each. Those lanes have the four
// groups of a block of 128 values, in the order of quant/reordered_formats.h. So a block's runs need no
// shuffle, and the contract's eight partial sums are two vectors at any width.
#pragma once

#include "backends/cpu/kernels/group.h"
#include "backends/cpu/kernels/inputs.h"
#include "quant/reordered_formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// The lanes of one row, and also the strips of a panel.
constexpr int kStripGroups = 4;
constexpr int kStripBlockValues = kStripGroups * kGroupValues;

/// The same block of each of a strip's rows.
struct StripCursor {
  /// 16 bytes of each row, from `at` bytes on.
  [[nodiscard]] HWY_INLINE Word words(int at) const {
    return hn::BitCast(kU32, join<16, 16>(kU8, first + at));
  }

  /// Four f16 for each row. They are `kBytes` from `at` bytes on, twice if those are only two.
  template <int kBytes>
  [[nodiscard]] HWY_INLINE auto halves(int at) const {
    return hn::BitCast(hn::RebindToUnsigned<decltype(kF16)>{},
                       join<8, kBytes>(hn::Half<decltype(kU8)>{}, first + at));
  }

  const std::uint8_t* first;
  std::int64_t stride;  ///< From one of the rows to the next.

 private:
  template <int kRowBytes, int kLoadedBytes, class Tag>
  [[nodiscard]] HWY_INLINE hn::Vec<Tag> join(Tag tag, const std::uint8_t* at) const {
    constexpr int kRows = static_cast<int>(hn::MaxLanes(Tag{})) / kRowBytes;
    if constexpr (kRows > 1) {
      constexpr hn::Half<Tag> kHalf;
      return hn::Combine(tag, join<kRowBytes, kLoadedBytes>(kHalf, at + kRows / 2 * stride),
                         join<kRowBytes, kLoadedBytes>(kHalf, at));
    } else if constexpr (kLoadedBytes == sizeof(float)) {
      // As a float, it is repeated by the load itself.
      return hn::BitCast(tag, hn::Set(hn::Repartition<float, Tag>{}, quant::load<float>(at)));
    } else {
      return hn::LoadU(tag, at);
    }
  }
};

/// The four InputGroups that a block meets, one in each lane of a row.
struct alignas(sizeof(InputGroup::codes)) InputBlock {
  /// Where a word of the groups lies. Words i and i + 4 are adjacent, since one transposing gives both.
  static constexpr int slot_of(int word) { return word % 4 * 2 + word / 4; }

  std::uint32_t codes[kGroupWords][kStripGroups];
  std::uint32_t magnitudes[kGroupWords]
                          [kStripGroups];  ///< Of the codes, for a format that takes their signs.
  float step[kStripGroups];
  float bias_dot[kStripGroups];  ///< What the bias of the weights' codes adds to a dot.
};

/// One of an InputBlock's fields, for every row of a strip.
template <class T>
HWY_INLINE auto for_each_row(const T (&lanes)[kStripGroups]) {
  return hn::LoadDup128(hn::ScalableTag<T>{}, lanes);
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
