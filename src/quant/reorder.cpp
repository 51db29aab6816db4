#include "quant/reorder.h"

#include <cstring>

#include "quant/reordered_formats.h"

namespace varve::quant {
namespace {

/// A model has tens of gigabytes of experts, so runs are made with vectors.
using Run = std::uint32_t __attribute__((vector_size(16)));

/// A block of both source formats is an f16 scale and 16 bytes of codes.
constexpr int kSourceBytes = 2 + sizeof(Run);

/// Swaps the bits under `mask` with those `distance` above them.
Run swap_bits(Run words, std::uint32_t mask, int distance) {
  const Run differing = (words ^ words >> distance) & mask;
  return words ^ differing ^ differing << distance;
}

/// Field f of byte b of each word trades places with field b of byte f.
Run transpose_fields(Run words) { return swap_bits(swap_bits(words, 0x00CC00CC, 6), 0x0000F0F0, 12); }

Run lower_words(Run first, Run second) { return __builtin_shufflevector(first, second, 0, 4, 1, 5); }
Run upper_words(Run first, Run second) { return __builtin_shufflevector(first, second, 2, 6, 3, 7); }

template <class Format>
void reorder_blocks(std::span<std::uint8_t> blocks) {
  constexpr int kSources = Format::kRuns;
  for (std::size_t at = 0; at < blocks.size(); at += Format::kBlockBytes) {
    std::uint8_t* block = &blocks[at];
    std::uint16_t scales[kSources];
    Run codes[kSources];
#pragma GCC unroll 4
    for (int i = 0; i < kSources; ++i) {
      // Source i is the one that has the group at place i.
      const std::uint8_t* source = block + Format::place_of(i) * kSources / Format::kGroups * kSourceBytes;
      scales[i] = load<std::uint16_t>(source);
      codes[i] = load<Run>(source + 2);
    }
    const auto write_run = [&](int index, Run run) {
      std::memcpy(block + Format::kScaleBytes + index * Format::kRunBytes, &run, sizeof(run));
    };
    if constexpr (Format::kType == Type::Q2_0_R) {
      write_run(0, transpose_fields(__builtin_shufflevector(codes[0], codes[1], 0, 4, 2, 6)));
      write_run(1, transpose_fields(__builtin_shufflevector(codes[0], codes[1], 1, 5, 3, 7)));
    } else {
      const Run lower[] = {lower_words(codes[0], codes[2]), lower_words(codes[1], codes[3])};
      const Run upper[] = {upper_words(codes[0], codes[2]), upper_words(codes[1], codes[3])};
      write_run(0, lower_words(lower[0], lower[1]));
      write_run(1, upper_words(lower[0], lower[1]));
      write_run(2, lower_words(upper[0], upper[1]));
      write_run(3, upper_words(upper[0], upper[1]));
    }
    std::memcpy(block, scales, sizeof(scales));
  }
}

}  // namespace

void reorder(Type type, std::span<std::uint8_t> blocks) {
  if (type == Type::Q2_0_R) reorder_blocks<Format<Type::Q2_0_R>>(blocks);
  if (type == Type::IQ4_NL_R) reorder_blocks<Format<Type::IQ4_NL_R>>(blocks);
}

}  // namespace varve::quant
