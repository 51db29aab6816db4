// The weights' way through matmul.cu's kernel: from their blocks, by shared memory, into a wave's registers
// as f16.
#pragma once

#include <algorithm>

#include "backends/gpu/kernels/matmul/matmul_plan.h"
#include "backends/gpu/kernels/matmul/unpack.h"
#include "ops/f16_scale.h"

namespace varve::gpu::VARVE_TARGET {

/// One group of weights, times `factor`, as 16 pairs of f16.
template <class Format>
VARVE_DEVICE Pack<std::uint32_t, 16> expand_group(const std::uint8_t* slab, int group, auto book,
                                                  float factor) {
  Pack<std::uint32_t, 16> pairs;
  if constexpr (Format::kType == quant::Type::BF16) {
    VARVE_UNROLL
    for (int at = 0; at < 16; at += 4) {
      const auto two = load_pack<4>(reinterpret_cast<const std::uint32_t*>(slab) + group * 16 + at);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i)
        pairs[at + i] = wave::pack_halves(bits_as<float>(two[i] << 16) * factor,
                                          bits_as<float>(two[i] & 0xFFFF0000U) * factor);
    }
  } else if constexpr (quant::is_float(Format::kType)) {
    using Stored = typename Format::Stored;
    constexpr int kCount = wave::kCopyBytes / sizeof(Stored);
    VARVE_UNROLL
    for (int at = 0; at < quant::kGroupValues; at += kCount) {
      const auto w =
          load_pack<kCount>(reinterpret_cast<const Stored*>(slab) + group * quant::kGroupValues + at);
      VARVE_UNROLL
      for (int i = 0; i < kCount; i += 2)
        pairs[(at + i) / 2] =
            wave::pack_halves(Format::widen(w[i]) * factor, Format::widen(w[i + 1]) * factor);
    }
  } else {
    const quant::Group weights = unpack_group<Format>(slab, group, book);
    VARVE_UNROLL
    for (int word = 0; word < quant::kGroupWords; ++word) {
      const int half = word / 4;
      const float scale = weights.scale * factor * static_cast<float>(weights.steps[half]);
      const float offset =
          Format::kHasMin ? -weights.min * factor * static_cast<float>(weights.min_steps[half]) : 0.0F;
      const auto two =
          wave::scale_codes<Format::kBias>(weights.codes[word], wave::pack_halves(scale, scale),
                                           Format::kHasMin ? wave::pack_halves(offset, offset) : 0);
      pairs[2 * word] = two[0];
      pairs[2 * word + 1] = two[1];
    }
  }
  return pairs;
}

/// A wave's weight rows.
struct WaveWeights {
  const MatmulJob& job;
  const std::uint8_t* first;
  int last_row;  ///< Rows past the matrix's end repeat this one.
  std::uint8_t* stages;
  int stage_mask;
  const std::uint32_t* book;

  [[nodiscard]] VARVE_DEVICE const std::uint8_t* source(int row, int slab) const {
    return first + (MatmulJobs::kPairsRows && row >= wave::kTile / 2 ? job.second_matrix : 0) +
           (std::min(row & (job.wave_rows - 1), last_row) * job.row_bytes + slab * job.slab_bytes);
  }
  [[nodiscard]] VARVE_DEVICE float scale(int slot) const {
    return slot == 0 ? job.projection.weights.f16_scale : job.second_scale;
  }
  [[nodiscard]] VARVE_DEVICE std::uint8_t* stage(int row, int slab) const {
    return stages + ((slab & stage_mask) * wave::kTile + row) * job.pitch;
  }

  VARVE_DEVICE void fetch(int slab) const {
    constexpr int kRowLanes = 4;
    constexpr int kMostSlabBytes = wave::Panel::kTerms * sizeof(Half);
    const int bytes = std::min(job.slab_bytes, job.row_bytes - slab * job.slab_bytes);
    if (job.pitch == 0) return;
    const unsigned lane =
        wave::settled(wave::thread()) & (wave::kLanes - 1);  // Or the addresses would be spilled.
    VARVE_UNROLL
    for (int top = 0; top < wave::kTile; top += wave::kLanes / kRowLanes) {
      const int row = top + lane / kRowLanes;
      const std::uint8_t* from = source(row, slab);
      if constexpr (!wave::kCopiesInBackground) {
        wave::copy_pieces(stage(row, slab), from, bytes, lane % kRowLanes, kRowLanes);
        continue;
      }
      // At constant distances, no copy waits for the one before it to be done with its registers.
      const int own = lane % kRowLanes * wave::kCopyBytes;
      const int skipped = own - wave::offset_in_piece(from);
      const std::uint8_t* own_from = from + wave::settled(skipped);
      std::uint8_t* own_to =
          wave::shared() + wave::settled(static_cast<int>(stage(row, slab) + own - wave::shared()));
      VARVE_UNROLL
      for (int at = 0; at <= kMostSlabBytes; at += kRowLanes * wave::kCopyBytes) {
        if (at < bytes - skipped) wave::copy_async(own_to + at, own_from + at);
      }
    }
  }

  template <class Format>
  VARVE_DEVICE void unpack(int step, wave::PanelFactors& factors) const {
    using wave::Left;
    constexpr int kSlabSteps = ceil_div(Format::kBlockValues, wave::Panel::kTerms);
    constexpr int kStepGroups = wave::Panel::kTerms / quant::kGroupValues;
    constexpr int kLaneGroups = kStepGroups / (Left::kShares * Left::kCopies);
    const int unpacker = wave::settled(Left::share() * Left::kCopies + Left::copy());
    VARVE_UNROLL
    for (int own = 0; own < kLaneGroups; ++own) {
      const int index = unpacker * kLaneGroups + own;
      const bool exists =
          step * wave::Panel::kTerms + index * quant::kGroupValues < job.projection.weights.columns;
      const int group = step % kSlabSteps * kStepGroups + index;
      VARVE_UNROLL
      for (int slot = 0; slot < Left::kLinesPerLane; ++slot) {
        const int row = Left::line(slot);
        const std::uint8_t* slab = source(row, step / kSlabSteps);
        if constexpr (Format::kType != quant::Type::F32)
          slab = stage(row, step / kSlabSteps) + wave::offset_in_piece(slab);
        Pack<std::uint32_t, 16> pairs = {};
        if (Format::kBlockValues >= wave::Panel::kTerms || exists)
          pairs = expand_group<Format>(slab, group, book, ops::inverse_scale(scale(slot)));
        VARVE_UNROLL
        for (int i = 16 * own; i < 16 * (own + 1); ++i)
          factors[i / Left::kShareWords].pair(slot, i % Left::kShareWords) = pairs[i % 16];
      }
    }
  }
};

/// Where two lanes must hold the same terms, each has unpacked half of them into its first factors. Now they
/// trade.
VARVE_DEVICE void trade_factors(wave::PanelFactors& factors) {
  using wave::Left;
  constexpr int kOwn = wave::Panel::kTerms / wave::kTile / 2;
  VARVE_UNROLL
  for (int i = 0; i < kOwn * Left::kShareWords; ++i) {
    std::uint32_t& first = factors[i / Left::kShareWords].pair(0, i % Left::kShareWords);
    std::uint32_t& second = factors[kOwn + i / Left::kShareWords].pair(0, i % Left::kShareWords);
    const std::uint32_t other = wave::shuffle_xor(first, wave::kLanes / 2);
    second = Left::copy() == 0 ? other : first;
    first = Left::copy() == 0 ? first : other;
  }
}

}  // namespace varve::gpu::VARVE_TARGET
