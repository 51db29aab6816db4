// The reordered formats in panels, for the work that their own product does not take.
// quant/reordered_formats.h gives their layouts.
#pragma once

#include "backends/cpu/kernels/group.h"
#include "quant/reordered_formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// Calls `take` for each group of a block, once `set_codes(words, group)` has unpacked its words.
template <Type kType>
HWY_INLINE void unpack_reordered(LaneCursor block, auto& take, auto set_codes) {
  using Layout = quant::Format<kType>;
  const auto scales = block.words<4>(0);
  Words<Layout::kGroups> runs[Layout::kRuns];
  VARVE_UNROLLED
  for (int run = 0; run < Layout::kRuns; ++run)
    runs[run] = block.words<Layout::kGroups>(Layout::kScaleBytes + run * Layout::kRunBytes);
  VARVE_UNROLLED
  for (int g = 0; g < Layout::kGroups; ++g) {
    const int place = Layout::place_of(g);
    const Word pair = scales[2 * place % Layout::kScaleBytes / 4];
    Group group{.scale = place % 2 == 0 ? low_f16(pair) : high_f16(pair)};
    Word words[Layout::kRuns];
    VARVE_UNROLLED
    for (int run = 0; run < Layout::kRuns; ++run) words[run] = runs[run][place];
    set_codes(words, group);
    take(g, group);
  }
}

template <Type kType>
struct ReorderedPairsFormat : FormatTraits<3, 1> {
  static HWY_INLINE void unpack(LaneCursor block, auto& take) {
    unpack_reordered<kType>(block, take, [](const Word* words, Group& group) HWY_ATTR {
      VARVE_UNROLLED
      for (int i = 0; i < kGroupWords; ++i) group.codes[i] = byte_fields(words[i / 4], i % 4 * 2, 2);
    });
  }
};

template <>
struct Format<Type::Q2_0_R> : ReorderedPairsFormat<Type::Q2_0_R> {};
template <>
struct Format<Type::Q2_0_RW> : ReorderedPairsFormat<Type::Q2_0_RW> {};

template <>
struct Format<Type::IQ4_NL_R> : FormatTraits<kWholeByte, kWholeByteBias> {
  static HWY_INLINE void unpack(LaneCursor block, auto& take) {
    unpack_reordered<Type::IQ4_NL_R>(block, take, [](const Word* words, Group& group) HWY_ATTR {
      look_up_nibbles(words, quant::non_linear_levels(), kBias, group);
    });
  }
};

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
