#pragma once

#include "backends/gpu/wave/wave.h"
#include "quant/formats.h"

namespace varve::gpu::VARVE_TARGET {

#ifdef VARVE_AMD
/// quant::look_up_nibbles by byte permutes. Its portable form indexes the table, which would put that in
/// scratch memory.
VARVE_DEVICE void permute_levels(const quant::Words<4>& packed, const quant::Words<4>& table,
                                 quant::Group& group) {
  quant::split_nibbles(packed, group);
  VARVE_UNROLL
  for (std::uint32_t& codes : group.codes) {
    using wave::isa::pick_bytes;
    const std::uint32_t index = codes & 0x07070707U;
    codes = pick_bytes(pick_bytes(table[0], table[1], index), pick_bytes(table[2], table[3], index),
                       0x03020100U | (codes & 0x08080808U) >> 1);
  }
}
#endif

/// quant::unpack, as this target does it best.
template <class Format>
VARVE_DEVICE quant::Group unpack_group(const std::uint8_t* row, unsigned index, auto book) {
  quant::Group group = quant::unpack<Format>(row, index, book);
#ifdef VARVE_AMD
  using quant::Type;
  if constexpr (Format::kType == Type::IQ4_NL || Format::kType == Type::IQ4_XS ||
                Format::kType == Type::MXFP4) {
    // The nibbles of its groups end a block.
    constexpr unsigned kGroups = Format::kBlockValues / quant::kGroupValues;
    const std::uint8_t* nibbles =
        row + (index / kGroups + 1) * Format::kBlockBytes - 16 * (kGroups - index % kGroups);
    permute_levels(
        quant::load_words<4, 1>(nibbles),
        Format::kType == Type::MXFP4 ? quant::Format<Type::MXFP4>::levels() : quant::non_linear_levels(),
        group);
  } else if constexpr (Format::kType == Type::IQ4_NL_R) {
    const std::uint8_t* block = row + index / Format::kGroups * Format::kBlockBytes;
    permute_levels(Format::words_of(block, index % Format::kGroups), quant::non_linear_levels(), group);
  }
#endif
  return group;
}

}  // namespace varve::gpu::VARVE_TARGET
