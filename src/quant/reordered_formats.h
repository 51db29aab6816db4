// The formats that quant/reorder.h makes. Each has the bits of 128 values of a file's format, in an order
// that vectors unpack with no shuffle, and in words that a GPU loads with no aligning.
#pragma once

#include "quant/plain_formats.h"

namespace varve::quant {

/// A block is the f16 scales of its source blocks, and then `kRunsOf` *runs* of 16 bytes. A run has one word
/// of codes from each of the block's four groups.
template <Type kType, int kBias, int kRunsOf>
struct ReorderedFormat : FormatTraits<kType, kBias> {
  static constexpr int kGroups = 4;
  static constexpr int kRuns = kRunsOf;
  static constexpr int kRunBytes = 4 * kGroups;
  static constexpr int kScaleBytes = block_size(kType).bytes - kRuns * kRunBytes;

  /// Where a group's word lies in a run. The order is 0, 2, 1, 3, so that two copies of the two scales of
  /// Q2_0 line up with their groups. This function is its own inverse.
  VARVE_PORTABLE static constexpr unsigned place_of(unsigned group) { return group / 2 + group % 2 * 2; }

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

/// Two blocks of Q2_0. Field f of byte b of a group's word w is its value 16 w + 4 f + b.
template <>
struct Format<Type::Q2_0_R> : ReorderedFormat<Type::Q2_0_R, 1, 2> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto /*book*/) {
    Group group{.scale = scale_of(block, index)};
    const auto packed = words_of(block, index);
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i) group.codes[i] = byte_fields(packed[i / 4], i % 4 * 2, 2);
    return group;
  }
};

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
