// The formats that quant/reorder.h makes. A block has the bits of a few blocks of a file's format, in an
// order that vectors unpack with no shuffle, and in words that a GPU loads with no aligning.
#pragma once

#include "quant/plain_formats.h"

namespace varve::quant {

/// A block is the f16 scales of its source blocks, and then `kRunsOf` *runs*. A run has one word of codes
/// from each of the block's groups.
template <Type kType, int kBias, int kRunsOf>
struct ReorderedFormat : FormatTraits<kType, kBias> {
  static constexpr int kGroups = block_size(kType).values / kGroupValues;
  static constexpr int kRuns = kRunsOf;
  static constexpr int kRunBytes = 4 * kGroups;
  static constexpr int kScaleBytes = block_size(kType).bytes - kRuns * kRunBytes;

  /// Where a group's word lies in a run. The even groups come first, so that two copies of the scales of Q2_0
  /// line up with their groups.
  VARVE_PORTABLE static constexpr unsigned place_of(unsigned group) {
    return group / 2 + group % 2 * (kGroups / 2);
  }

  VARVE_PORTABLE static Words<kRuns> words_of(const std::uint8_t* block, unsigned group) {
    const std::uint8_t* first = block + kScaleBytes + 4 * place_of(group);
    Words<kRuns> words;
    VARVE_UNROLL
    for (int run = 0; run < kRuns; ++run) words.word[run] = load<std::uint32_t>(first + run * kRunBytes);
    return words;
  }

  VARVE_PORTABLE static float scale_of(const std::uint8_t* block, unsigned group) {
    return load_f16(block + 2 * place_of(group) % kScaleBytes);
  }
};

/// Field f of byte b of a group's word w is its value 16 w + 4 f + b.
template <Type kType>
struct ReorderedPairsFormat : ReorderedFormat<kType, 1, 2> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto /*book*/) {
    Group group{.scale = ReorderedPairsFormat::scale_of(block, index)};
    const auto packed = ReorderedPairsFormat::words_of(block, index);
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) group.codes[i] = byte_fields(packed[i / 4], i % 4 * 2, 2);
    return group;
  }
};

/// Two blocks of Q2_0.
template <>
struct Format<Type::Q2_0_R> : ReorderedPairsFormat<Type::Q2_0_R> {};

/// Four blocks of Q2_0. Such a *wide* run fills a vector of AVX2 with one load.
template <>
struct Format<Type::Q2_0_RW> : ReorderedPairsFormat<Type::Q2_0_RW> {};

/// Four blocks of IQ4_NL. A group's words are its 16 bytes of nibbles, and the scales are in the words'
/// order.
template <>
struct Format<Type::IQ4_NL_R> : ReorderedFormat<Type::IQ4_NL_R, 0, 4> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto /*book*/) {
    Group group{.scale = scale_of(block, index)};
    look_up_nibbles(words_of(block, index), non_linear_levels(), group);
    return group;
  }
};

}  // namespace varve::quant
