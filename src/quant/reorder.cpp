#include "quant/reorder.h"

#include <array>
#include <cstring>

#include "quant/reordered_formats.h"

namespace varve::quant {
namespace {

/// A model has tens of gigabytes of experts, so they are reordered with vectors.
using Quad = std::uint32_t __attribute__((vector_size(16)));

/// A block of both source formats is an f16 scale and 16 bytes of codes.
constexpr int kSourceBytes = 2 + sizeof(Quad);

/// Swaps the bits under `mask` with those `distance` above them.
Quad swap_bits(Quad words, std::uint32_t mask, int distance) {
  const Quad differing = (words ^ words >> distance) & mask;
  return words ^ differing ^ differing << distance;
}

/// Field f of byte b of each word trades places with field b of byte f.
Quad transpose_fields(Quad words) { return swap_bits(swap_bits(words, 0x00CC00CC, 6), 0x0000F0F0, 12); }

Quad lower_words(Quad first, Quad second) { return __builtin_shufflevector(first, second, 0, 4, 1, 5); }
Quad upper_words(Quad first, Quad second) { return __builtin_shufflevector(first, second, 2, 6, 3, 7); }

/// Word j of result i is word i of quad j.
std::array<Quad, 4> transposed(const std::array<Quad, 4>& quads) {
  const Quad lower[] = {lower_words(quads[0], quads[2]), lower_words(quads[1], quads[3])};
  const Quad upper[] = {upper_words(quads[0], quads[2]), upper_words(quads[1], quads[3])};
  return {lower_words(lower[0], lower[1]), upper_words(lower[0], lower[1]), lower_words(upper[0], upper[1]),
          upper_words(upper[0], upper[1])};
}

/// Turns the codes of a block's sources, which are in the order of their scales, into its runs.
template <Type kType>
auto runs_of(const auto& codes) {
  if constexpr (kType == Type::Q2_0_R) {
    return std::array{transpose_fields(__builtin_shufflevector(codes[0], codes[1], 0, 4, 2, 6)),
                      transpose_fields(__builtin_shufflevector(codes[0], codes[1], 1, 5, 3, 7))};
  } else if constexpr (kType == Type::Q2_0_RW) {
    const std::array<Quad, 4> words = transposed(codes);
    return std::array{transpose_fields(words[0]), transpose_fields(words[2]), transpose_fields(words[1]),
                      transpose_fields(words[3])};
  } else {
    return transposed(codes);
  }
}

template <Type kType>
[[gnu::flatten]] void reorder_blocks(std::span<std::uint8_t> blocks) {
  using Layout = Format<kType>;
  constexpr int kSources = Layout::kBlockBytes / kSourceBytes;
  for (std::size_t at = 0; at < blocks.size(); at += Layout::kBlockBytes) {
    std::uint8_t* block = &blocks[at];
    std::uint16_t scales[kSources];
    std::array<Quad, kSources> codes;
#pragma GCC unroll 4
    for (int i = 0; i < kSources; ++i) {
      const unsigned place = Layout::place_of(i * Layout::kGroups / kSources);
      const std::uint8_t* source = &blocks[at + std::size_t{kSourceBytes} * i];
      scales[place] = load<std::uint16_t>(source);
      codes[place] = load<Quad>(source + 2);
    }
    const auto runs = runs_of<kType>(codes);
    std::memcpy(block, scales, sizeof(scales));
    std::memcpy(block + sizeof(scales), runs.data(), sizeof(runs));
  }
}

}  // namespace

void reorder(Type type, std::span<std::uint8_t> blocks) {
  if (type == Type::Q2_0_RW) reorder_blocks<Type::Q2_0_RW>(blocks);
  if (type == Type::Q2_0_R) reorder_blocks<Type::Q2_0_R>(blocks);
  if (type == Type::IQ4_NL_R) reorder_blocks<Type::IQ4_NL_R>(blocks);
}

}  // namespace varve::quant
