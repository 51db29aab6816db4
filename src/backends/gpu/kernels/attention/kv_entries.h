// How a wave writes an entry of the cache, and how a lane reads its piece of one.
#pragma once

#include "backends/gpu/kernels/attention/heads.h"

namespace varve::gpu::VARVE_TARGET::attention {

constexpr int kHeadDim = 256;
using Head = Channels<kHeadDim>;
using ops::Encoding;

/// Stands for the KV entry of a place past the end of a list of tokens, in its last tile.
constexpr int kNoEntry = -1;

/// The same entries with their width as a constant, which turns the products of an address into shifts.
VARVE_DEVICE ops::KvEntries with_fixed_width(const ops::KvEntries& entries) {
  return {entries.encoding, kHeadDim, entries.memory, entries.slab_stride, entries.in_hadamard_basis};
}

/// KvEntries::change_basis
VARVE_DEVICE Head in_basis(const ops::KvEntries& entries, Head x) {
  if (!entries.in_hadamard_basis) return x;
  VARVE_UNROLL_BY(1)
  for (int bit = 1; bit < kLanes; bit *= 2) {
    VARVE_UNROLL
    for (float& value : x.value)
      value = wave::shuffle_xor(value, bit) + ((wave::lane() & bit) != 0 ? -value : value);
  }
  VARVE_UNROLL
  for (int bit = 1; bit < Head::kCount; bit *= 2) {
    const Head before = x;
    VARVE_UNROLL
    for (int i = 0; i < Head::kCount; ++i)
      x.value[i] = before.value[i ^ bit] + ((i & bit) != 0 ? -before.value[i] : before.value[i]);
  }
  static_assert(kHeadDim == 16 * 16);
  VARVE_UNROLL
  for (float& value : x.value) value /= 16;
  return x;
}

/// ops::encode
VARVE_DEVICE void encode(Encoding encoding, const Head& x, std::uint8_t* codes, Half* scales) {
  if (encoding == Encoding::kF16) {
    x.store(reinterpret_cast<Half*>(codes));
  } else if (encoding == Encoding::kInt8) {
    static_assert(ops::kInt8Group == 2 * kLanes);
    VARVE_UNROLL
    for (int i = 0; i < Head::kCount; i += 2) {
      const Half scale = ops::int8_scale(wave::peak(fmaxf(fabsf(x.value[i]), fabsf(x.value[i + 1]))));
      if (wave::lane() == 0) scales[i / 2] = scale;
      codes[i * kLanes + wave::lane()] = static_cast<std::uint8_t>(ops::int8_code(x.value[i], scale));
      codes[(i + 1) * kLanes + wave::lane()] =
          static_cast<std::uint8_t>(ops::int8_code(x.value[i + 1], scale));
    }
  } else {
    static_assert(ops::kQ4Group == kLanes);
    VARVE_UNROLL
    for (int i = 0; i < Head::kCount; ++i) {
      const float step = ops::q4_step(wave::max_unsigned(ops::q4_rank(x.value[i])));
      const int low = ops::q4_code(x.value[i], step);
      const int high = wave::shuffle_xor(low, kLanes / 2);
      if (wave::lane() == 0) scales[i] = to_f16(step);
      if (wave::lane() < kLanes / 2)
        codes[i * kLanes / 2 + wave::lane()] = static_cast<std::uint8_t>(low | high << 4);
    }
  }
}

/// A lane's piece of a head is this many adjacent channels.
constexpr int kPieceValues = kHeadDim / kLanes;
using Piece = Pack<std::uint32_t, kPieceValues / 2>;

/// ops::decode of one piece, as f16.
VARVE_DEVICE Piece decode_piece(Encoding encoding, const std::uint8_t* codes, const Half* scales,
                                unsigned index) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(codes);
  if (encoding == Encoding::kF16) return load_pack<4>(words + 4 * index);
  Pack<std::uint32_t, 2> low;
  Pack<std::uint32_t, 2> high;
  if (encoding == Encoding::kInt8) {
    const auto bytes = load_pack<2>(words + 2 * index);
    const std::uint32_t scale = scales[index / (ops::kInt8Group / kPieceValues)] * 0x10001U;
    low = wave::scale_codes<0>(bytes[0], scale, 0);
    high = wave::scale_codes<0>(bytes[1], scale, 0);
  } else {
    const unsigned group = index / (ops::kQ4Group / kPieceValues);
    const auto bytes = load_pack<2>(words + 4 * group + 2 * (index % 2));
    const std::uint32_t scale = scales[group] * 0x10001U;
    const unsigned shift = index / 2 % 2 * 4;
    low = wave::scale_codes<ops::kQ4Bias>(bytes[0] >> shift & 0x0F0F0F0FU, scale, 0);
    high = wave::scale_codes<ops::kQ4Bias>(bytes[1] >> shift & 0x0F0F0F0FU, scale, 0);
  }
  return {{low[0], low[1], high[0], high[1]}};
}

/// A query as it meets the cached keys.
VARVE_DEVICE Head prepared_query(const ops::Attend& op, const Head& raw, const Head& norm_weight,
                                 const Turn& turn) {
  return in_basis(op.cache.keys, normalised_and_rotated(raw, norm_weight, op.epsilon, turn));
}

/// The op's selection with its block size as a constant, which turns its divisions into shifts.
VARVE_PORTABLE ops::Selection selection_of(const ops::Attend& op) {
  return {op.selection.blocks, op.selection.budget, kBlockTokens};
}

}  // namespace varve::gpu::VARVE_TARGET::attention
