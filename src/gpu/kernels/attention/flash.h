// The two halves of every attention kernel: a stream of token tiles, and a running softmax over them.
#pragma once

#include <cmath>

#include "gpu/kernels/attention/kv_cells.h"

namespace varve::gpu::VARVE_TARGET::attention {

constexpr int kHeadTiles = kHeadWidth / kTile;

/// The op's selection with its block size as a constant, which turns its divisions into shifts.
VARVE_PORTABLE ops::Selection selection_of(const ops::Attend& op) {
  return {op.selection.blocks, op.selection.budget, kBlockTokens};
}

/// The entries from `begin` to `end` of the list of tokens that a row reads, for one cache head.
struct TokenList {
  ops::Selection selection;
  int row = 0;
  int sequence = 0;
  int position = 0;
  int cache_head = 0;
  int begin = 0;
  int end = 0;

  [[nodiscard]] VARVE_DEVICE int token(int index) const { return selection.token_at(row, position, index); }
};

/// Brings a list's tokens through a ring of tiles, with all but one of them in flight. A whole block runs it.
template <int kWaves, int kTokens, int kStages>
class TokenStream {
 public:
  using Tile = TokenTile<kTokens>;

  /// Starts to fill all tiles but the last, which is free until the first `next`.
  VARVE_DEVICE TokenStream(const ops::KvCache& cache, const TokenList& list, Tile* ring)
      : cache_(cache), list_(list), ring_(ring), index_(list.begin), cells_(look_up()) {
    VARVE_UNROLL
    for (int i = 0; i < kStages - 1; ++i) fetch();
  }

  /// Waits for a tile, and reuses the one before it.
  VARVE_DEVICE Tile& next() {
    wave::await_copies<kStages - 2>();
    wave::sync_block();
    fetch();
    return ring_[stage_];
  }

 private:
  static_assert(kLanes % kTokens == 0 && kTokens % kWaves == 0);

  /// The cells of the next kLanes tokens, one for each lane.
  [[nodiscard]] VARVE_DEVICE int look_up() const {
    const int index = index_ + wave::lane();
    return index < list_.end ? cell_of(cache_, list_.sequence, list_.token(index), list_.cache_head)
                             : kNoCell;
  }

  VARVE_DEVICE void fetch() {
    if (index_ < list_.end) {
      const int first_lane = (index_ - list_.begin) % kLanes;
      VARVE_UNROLL
      for (int i = 0; i < kTokens / kWaves; ++i) {
        const int line = i * kWaves + wave::index();
        fetch_cell(cache_, wave::shuffle(cells_, first_lane + line), ring_[stage_], line);
      }
      index_ += kTokens;
      if (first_lane + kTokens == kLanes) cells_ = look_up();
    }
    wave::commit_copies();
    stage_ = stage_ == kStages - 1 ? 0 : stage_ + 1;
  }

  const ops::KvCache& cache_;
  TokenList list_;
  Tile* ring_;
  int index_;
  int cells_;
  int stage_ = 0;
};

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

/// For queries that all read a tile's first `count` tokens.
VARVE_DEVICE Visible first_tokens(int count) {
  Visible visible;
  VARVE_UNROLL
  for (std::uint32_t& bits : visible.value) bits = first_bits(count);
  return visible;
}

/// Below any score, and finite so that a difference of two is a number.
constexpr float kNoPeak = -1e30F;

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

    float top[Sums::kRowsPerLane];
    VARVE_UNROLL
    for (float& value : top) value = -INFINITY;
    VARVE_UNROLL
    for (int t = 0; t < kTokenTiles; ++t) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        float& dot = dots[0][t].value[i];
        if constexpr (kChains == 2) dot += dots[1][t].value[i];
        if ((visible[Sums::slot(i)] >> (t * kTile + Sums::column(i)) & 1) == 0) dot = -INFINITY;
        top[Sums::slot(i)] = fmaxf(top[Sums::slot(i)], dot);
      }
    }
    raise_peaks(top);

    VARVE_UNROLL
    for (int t = 0; t < kTokenTiles; ++t) {
      Sums weights;
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        weights.value[i] = wave::fast_exp2(fmaf(dots[0][t].value[i], kScale, -peak[Sums::slot(i)]));
        lane_total[Sums::slot(i)] += weights.value[i];
      }
      const wave::Left left = wave::as_left(weights);
      VARVE_UNROLL
      for (int c = 0; c < kColumnTiles; ++c) {
        const Half* values = &tile.values[t * kTile][first_column + c * kTile];
        wave::multiply_add(sums[c], left, wave::load_factor<wave::Side::kRight, true>(values, kLineStride));
      }
    }
  }

  /// The sum of a row's weights.
  [[nodiscard]] VARVE_DEVICE float total(int slot) const {
    return wave::sum<Sums::kLanesPerRow>(lane_total[slot]);
  }

  Sums sums[kColumnTiles];
  float peak[Sums::kRowsPerLane];
  float lane_total[Sums::kRowsPerLane] = {};

 private:
  /// log2(e) / sqrt(kHeadWidth)
  static constexpr float kScale = 1.44269504F / 16;
  /// A peak may lag this far behind its row's best score, since f16 holds the larger weights just as well. So
  /// few tiles after the first need the sums to be rescaled.
  static constexpr float kPeakSlack = 8;

  VARVE_DEVICE void raise_peaks(const float (&top_dot)[Sums::kRowsPerLane]) {
    bool outgrown = false;
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      outgrown |= top_dot[slot] * kScale > peak[slot] + kPeakSlack;
    }
    if (wave::ballot(outgrown) == 0) return;

    float shrink[Sums::kRowsPerLane];
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      const float top = wave::max<Sums::kLanesPerRow>(top_dot[slot]) * kScale;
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
