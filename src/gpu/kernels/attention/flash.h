// A running softmax over tiles of tokens, on tile products.
#pragma once

#include <cmath>

#include "gpu/kernels/attention/token_stream.h"

namespace varve::gpu::VARVE_TARGET::attention {

constexpr int kHeadTiles = kHeadWidth / kTile;

/// kTile queries, in the registers of one wave.
struct Queries {
  VARVE_DEVICE explicit Queries(const Half (*lines)[kLineStride]) {
    VARVE_UNROLL
    for (int k = 0; k < kHeadTiles; ++k) {
      terms[k] = wave::load_factor<wave::Side::kLeft>(&lines[0][k * kTile], kLineStride);
    }
  }

  wave::Left terms[kHeadTiles];
};

/// For each row of Sums that the lane holds, bit j says whether it reads a tile's token j.
using Visible = Pack<std::uint32_t, Sums::kRowsPerLane>;

VARVE_DEVICE std::uint32_t first_bits(int count) {
  return count >= 32 ? ~0U : (1U << std::max(count, 0)) - 1;
}

/// For queries that all read the same tokens.
VARVE_DEVICE Visible for_all_queries(std::uint32_t tokens) {
  Visible visible;
  VARVE_UNROLL
  for (std::uint32_t& bits : visible.value) bits = tokens;
  return visible;
}

/// One wave's sums of 2^(score - peak) * value over the tokens so far, for kTile queries and kColumnTiles
/// tiles of the values' channels. Scores are in powers of two.
template <int kColumnTiles>
struct RunningSoftmax {
  VARVE_DEVICE RunningSoftmax() {
    VARVE_UNROLL
    for (float& value : peak) value = kNoPeak;
  }

  template <int kTokens>
  VARVE_DEVICE void add(const Queries& queries, const TokenTile<kTokens>& tile, const Visible& visible,
                        int first_column = 0) {
    constexpr int kTokenTiles = kTokens / kTile;
    // With a single tile of tokens, two chains of products keep the tensor cores from waiting on one.
    constexpr int kChains = kTokenTiles == 1 ? 2 : 1;
    Sums dots[kChains][kTokenTiles];
    VARVE_UNROLL
    for (int k = 0; k < kHeadTiles; ++k) {
      VARVE_UNROLL
      for (int t = 0; t < kTokenTiles; ++t) {
        wave::multiply_add(
            dots[k % kChains][t], queries.terms[k],
            wave::load_factor<wave::Side::kRight>(&tile.keys[t * kTile][k * kTile], kLineStride));
      }
    }

    if constexpr (kChains == 2) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) dots[0][0].value[i] += dots[1][0].value[i];
    }
    weigh(dots[0], visible);

    VARVE_UNROLL
    for (int t = 0; t < kTokenTiles; ++t) {
      const wave::Left left = wave::as_left(dots[0][t]);
      VARVE_UNROLL
      for (int c = 0; c < kColumnTiles; ++c) {
        const Half* values = &tile.values[t * kTile][first_column + c * kTile];
        wave::multiply_add(sums[c], left, wave::load_factor<wave::Side::kRight, true>(values, kLineStride));
      }
    }
  }

  /// Turns the queries' dot products with some keys into the weights of their values, which the caller adds.
  template <int kTokenTiles>
  VARVE_DEVICE void weigh(Sums (&dots)[kTokenTiles], const Visible& visible) {
    float top[Sums::kRowsPerLane];
    VARVE_UNROLL
    for (float& value : top) value = -INFINITY;
    VARVE_UNROLL
    for (int t = 0; t < kTokenTiles; ++t) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        float& dot = dots[t].value[i];
        if ((visible[Sums::slot(i)] >> (t * kTile + Sums::column(i)) & 1) == 0) dot = -INFINITY;
        top[Sums::slot(i)] = fmaxf(top[Sums::slot(i)], dot);
      }
    }
    raise_peaks(top);
    VARVE_UNROLL
    for (Sums& tile : dots) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        tile.value[i] = wave::fast_exp2(fmaf(tile.value[i], kScoreScale, -peak[Sums::slot(i)]));
        lane_total[Sums::slot(i)] += tile.value[i];
      }
    }
  }

  /// All lanes call it.
  [[nodiscard]] VARVE_DEVICE SplitWeight weight(int slot) const {
    return {peak[slot], wave::sum<Sums::kLanesPerRow>(lane_total[slot])};
  }

  /// Hands the lane's part of one slot's query to a split. All lanes call it, and a negative `split` drops
  /// the query.
  VARVE_DEVICE void write(int slot, const Splits& splits, std::int64_t split, int first_column = 0) const {
    const SplitWeight whole = weight(slot);
    if (split < 0) return;
    if (first_column == 0) splits.weights[split] = whole;
    float* columns = splits.sums + split * kHeadWidth + first_column;
    VARVE_UNROLL
    for (int c = 0; c < kColumnTiles; ++c) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; i += 2) {
        if (Sums::slot(i) == slot)
          store_pack<2>(columns + Sums::column(i) + c * kTile, {{sums[c].value[i], sums[c].value[i + 1]}});
      }
    }
  }

  Sums sums[kColumnTiles];
  float peak[Sums::kRowsPerLane];
  float lane_total[Sums::kRowsPerLane] = {};

 private:
  /// A peak may lag this far behind its row's best score, since f16 holds the larger weights just as well. So
  /// few tiles after the first need the sums to be rescaled.
  static constexpr float kPeakSlack = 8;

  VARVE_DEVICE void raise_peaks(const float (&top_dot)[Sums::kRowsPerLane]) {
    bool outgrown = false;
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      outgrown |= top_dot[slot] * kScoreScale > peak[slot] + kPeakSlack;
    }
    if (wave::ballot(outgrown) == 0) return;

    float shrink[Sums::kRowsPerLane];
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      const float top = wave::max<Sums::kLanesPerRow>(top_dot[slot]) * kScoreScale;
      const float raised = top > peak[slot] + kPeakSlack ? top : peak[slot];
      shrink[slot] = wave::fast_exp2(peak[slot] - raised);
      lane_total[slot] *= shrink[slot];
      peak[slot] = raised;
    }
    VARVE_UNROLL
    for (Sums& tile : sums) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) tile.value[i] *= shrink[Sums::slot(i)];
    }
  }
};

}  // namespace varve::gpu::VARVE_TARGET::attention
