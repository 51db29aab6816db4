// How a strip of each format meets its inputs.
#pragma once

#include "backends/cpu/kernels/strips/strip.h"

#if HWY_TARGET == HWY_AVX2
#include "backends/cpu/kernels/avx2.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// A block is multiplied in kGroupWords *turns*, and each of its runs serves as many adjacent turns. A format
/// has:
///
/// - `Layout`, its quant::Format, and the `Cursor` and the `Input` that suit it.
/// - `kRuns`, `kBias`, and `kTakesSigns`, which says whether it needs the inputs' magnitudes.
/// - `run(block, index)` and `scales(block)`, which load them.
/// - `in_order(codes)`, which puts every 16 input codes in the order of the weights' bits.
/// - `word_of(turn)`, the word of each group that a turn takes, and `codes(run, turn)`, which unpacks it.
/// - `Dot`, which adds up the turns.
template <Type kType, bool kVnni>
struct Strips;

template <Type kType>
struct ReorderedStrips {
  using Layout = quant::Format<kType>;
  using Cursor = StripCursor<Layout::kGroups>;
  using Input = InputBlock<Layout::kGroups>;
  static constexpr int kRuns = Layout::kRuns;

  static HWY_INLINE Word run(Cursor block, int index) {
    return block.words(Layout::kScaleBytes + index * Layout::kRunBytes);
  }
  static HWY_INLINE auto scales(Cursor block) { return block.template halves<Layout::kScaleBytes>(0); }
  static HWY_INLINE Word in_order(Word codes) { return codes; }
};

/// Odd fields stay in place, with their codes times four, and have their own sums. That saves two shifts in
/// three.
template <Type kType, bool kVnni>
struct PairStrips : ReorderedStrips<kType> {
  static constexpr int kBias = 1;
  static constexpr bool kTakesSigns = false;

  static constexpr int word_of(int turn) { return turn; }
  static HWY_INLINE Word codes(Word run, int turn) { return byte_fields(run, turn % 4 * 2, 2, turn % 2 * 2); }

  struct Dot {
    HWY_INLINE void add(int turn, Word codes, Word inputs, Word /*magnitudes*/) {
      parities[turn % 2].add(turn / 2, codes, inputs);
    }

    [[nodiscard]] HWY_INLINE Floats total() const {
      const auto& [even, odd] = parities;
#if HWY_TARGET == HWY_AVX2
      // Each has had only half a group, so its sums are still short, and one step widens both.
      if constexpr (!kVnni) {
        return hn::ConvertTo(
            kF32, hn::WidenMulPairwiseAdd(kI32, even.run + hn::ShiftRight<2>(odd.run), hn::Set(kI16, 1)));
      }
#endif
      return hn::ConvertTo(kF32, even.sum + hn::ShiftRight<2>(odd.sum));
    }

    ByteDot<3 * 4, kGroupWords, kVnni> parities[2];
  };
};

template <bool kVnni>
struct Strips<Type::Q2_0_R, kVnni> : PairStrips<Type::Q2_0_R, kVnni> {};
template <bool kVnni>
struct Strips<Type::Q2_0_RW, kVnni> : PairStrips<Type::Q2_0_RW, kVnni> {};

/// One factor of a byte product must be unsigned, and a bias makes the levels so. Short sums would overflow
/// then, so with those the levels take the inputs' signs, and meet their magnitudes.
template <bool kVnni>
struct Strips<Type::IQ4_NL_R, kVnni> : ReorderedStrips<Type::IQ4_NL_R> {
  static constexpr bool kTakesSigns = kHasShortSums && !kVnni;
  static constexpr int kBias = kTakesSigns ? 0 : 128;

  static constexpr int word_of(int turn) { return turn / 2 + turn % 2 * 4; }
  static HWY_INLINE Word codes(Word run, int turn) {
    return look_up_bytes(level_table(quant::non_linear_levels(), kBias), byte_fields(run, turn % 2 * 4, 4));
  }

  struct Dot {
    HWY_INLINE void add(int turn, Word levels, Word inputs, [[maybe_unused]] Word magnitudes) {
#if HWY_TARGET == HWY_AVX2
      if constexpr (kTakesSigns) return bytes.add(turn, magnitudes, with_signs_of(inputs, levels));
#endif
      bytes.add(turn, levels, inputs);
    }

    [[nodiscard]] HWY_INLINE Floats total() const { return bytes.total(); }

    ByteDot<kTakesSigns ? 127 : kWholeByte, kGroupWords, kVnni> bytes;
  };
};

/// A block of Q2_0 or IQ4_NL in a file is an f16 scale and 16 bytes of codes.
constexpr int kFileBlockBytes = 18;

/// Blocks in a file's order are brought into the same lanes as they are loaded.
template <bool kVnni>
struct Strips<Type::Q2_0, kVnni> : Strips<Type::Q2_0_R, kVnni> {
  static HWY_INLINE Word run(StripCursor<4> block, int index) {
    const Word first = block.words(2);
    const Word second = block.words(kFileBlockBytes + 2);
    return index == 0 ? hn::InterleaveEven(kU32, first, second) : hn::InterleaveOdd(kU32, first, second);
  }
  static HWY_INLINE auto scales(StripCursor<4> block) {
    return hn::OddEven(block.halves<4>(kFileBlockBytes - 2), block.halves<4>(0));
  }
  /// A mask takes the same field from four bytes, and those are every fourth weight.
  static HWY_INLINE Word in_order(Word codes) {
    return look_up_bytes(codes,
                         hn::Dup128VecFromValues(kU32, 0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703));
  }
};

template <bool kVnni>
struct Strips<Type::IQ4_NL, kVnni> : Strips<Type::IQ4_NL_R, kVnni> {
  using Layout = quant::Format<Type::IQ4_NL_R>;

  /// The compiler shares the transposing among the four runs.
  static HWY_INLINE Word run(StripCursor<4> block, int index) {
    Word words[Layout::kGroups];
    VARVE_UNROLLED
    for (int g = 0; g < Layout::kGroups; ++g)
      words[Layout::place_of(g)] = block.words(g * kFileBlockBytes + 2);
    transpose_quads(words);
    return words[index];
  }
  static HWY_INLINE auto scales(StripCursor<4> block) {
    // Each load starts so far before its scale that the scale lands in its place.
    const auto with_scale = [&](int g) HWY_ATTR {
      return block.halves<8>(g * kFileBlockBytes - 2 * Layout::place_of(g));
    };
    const auto lower = hn::OddEven(with_scale(2), with_scale(0));
    const auto upper = hn::OddEven(with_scale(3), with_scale(1));
    constexpr hn::Half<decltype(kU32)> kPairs;
    return hn::OddEven(hn::BitCast(kPairs, upper), hn::BitCast(kPairs, lower));
  }
};

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
