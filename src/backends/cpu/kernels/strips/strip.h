// A *strip* is the weight rows that one vector holds. Each row has a lane for each of a block's four or eight
// groups, in the order of quant/reordered_formats.h. So a block's runs need no shuffle, and the contract's
// eight partial sums are one or two vectors at any width.
#pragma once

#include "backends/cpu/kernels/group.h"
#include "backends/cpu/kernels/inputs.h"
#include "quant/reordered_formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// The same block of each of a strip's rows. The block has `kGroups` groups.
template <int kGroups>
struct StripCursor {
  /// A word for each lane of each row, from `at` bytes on.
  [[nodiscard]] HWY_INLINE Word words(int at) const {
    return hn::BitCast(kU32, join<4 * kGroups, 4 * kGroups>(kU8, first + at));
  }

  /// An f16 for each lane of each row. They are `kBytes` from `at` bytes on, twice if those fill half the
  /// lanes.
  template <int kBytes>
  [[nodiscard]] HWY_INLINE auto halves(int at) const {
    return hn::BitCast(hn::RebindToUnsigned<decltype(kF16)>{},
                       join<2 * kGroups, kBytes>(hn::Half<decltype(kU8)>{}, first + at));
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
    } else if constexpr (kLoadedBytes < kRowBytes) {
      // As a floating-point number, it is repeated by the load itself.
      using Half = hwy::FloatFromSize<kLoadedBytes>;
      return hn::BitCast(tag, hn::Set(hn::Repartition<Half, Tag>{}, quant::load<Half>(at)));
    } else {
      return hn::LoadU(tag, at);
    }
  }
};

/// The InputGroups that a block meets, one in each lane of a row.
template <int kGroups>
struct alignas(4 * kGroups) InputBlock {
  std::uint32_t codes[kGroupWords][kGroups];
  std::uint32_t magnitudes[kGroupWords][kGroups];  ///< Of the codes, for a format that takes their signs.
  float step[kGroups];
  float bias_dot[kGroups];  ///< What the bias of the weights' codes adds to a dot.
};

/// One of an InputBlock's fields, for every row of a strip.
template <class T, int kGroups>
HWY_INLINE auto in_every_row(const T (&lanes)[kGroups]) {
  constexpr hn::ScalableTag<T> kTag;
  if constexpr (kGroups == 4) {
    return hn::LoadDup128(kTag, lanes);
  } else {
#if HWY_TARGET == HWY_AVX3_DL
    return hn::BitCast(kTag, Word{_mm512_broadcast_i64x4(*reinterpret_cast<const __m256i*>(lanes))});
#else
    return hn::Load(kTag, lanes);
#endif
  }
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
