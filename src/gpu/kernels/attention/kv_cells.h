// All that attention knows of how a token's key and value are stored.
#pragma once

#include "gpu/kernels/attention/heads.h"

namespace varve::gpu::VARVE_TARGET::attention {

constexpr int kHeadWidth = 256;
using Head = Channels<kHeadWidth>;

/// Between the lines of a tile in shared memory. The padding keeps them in different banks.
constexpr int kLineStride = kHeadWidth + 8;
/// A line is moved as one piece for each lane.
constexpr int kPieceValues = kHeadWidth / kLanes;
static_assert(kPieceValues * sizeof(Half) == wave::kCopyBytes);

/// Stands for a token that does not exist. It reads as zeros.
constexpr int kNoCell = -1;

/// The keys and values of some tokens in shared memory, as the tile products read them.
template <int kTokens>
struct TokenTile {
  Half keys[kTokens][kLineStride];
  Half values[kTokens][kLineStride];
};

/// Numbers the place of one head of one token.
VARVE_DEVICE int cell_of(const ops::KvCache& cache, int sequence, int position, int head) {
  const int page = static_cast<int>(cache.table.page_of(sequence, position));
  return (page * cache.heads + head) * ops::kPageTokens + position % ops::kPageTokens;
}

/// These three are the work of one wave.
VARVE_DEVICE void store_cell(const ops::KvCache& cache, int cell, const Head& key, const Head& value) {
  key.store(static_cast<Half*>(cache.keys) + std::int64_t{cell} * kHeadWidth);
  value.store(static_cast<Half*>(cache.values) + std::int64_t{cell} * kHeadWidth);
}

/// Starts to copy a cell to a line of the tile.
template <int kTokens>
VARVE_DEVICE void fetch_cell(const ops::KvCache& cache, int cell, TokenTile<kTokens>& tile, int line) {
  const int piece = wave::lane() * kPieceValues;
  const std::int64_t from = std::int64_t{std::max(cell, 0)} * kHeadWidth + piece;
  wave::copy_async(&tile.keys[line][piece], static_cast<const Half*>(cache.keys) + from, cell != kNoCell);
  wave::copy_async(&tile.values[line][piece], static_cast<const Half*>(cache.values) + from, cell != kNoCell);
}

/// Gives a line what storing and then fetching would.
template <int kTokens>
VARVE_DEVICE void store_as_fetched(const Head& key, const Head& value, TokenTile<kTokens>& tile, int line) {
  key.store(tile.keys[line]);
  value.store(tile.values[line]);
}

/// What a row of the step adds to the cache for one head.
struct NewCell {
  Head key;
  Head value;
};

VARVE_DEVICE NewCell new_cell(const ops::Attend& op, const Head& key_gain, int row, int head) {
  const std::int64_t first = (std::int64_t{row} * op.cache.heads + head) * kHeadWidth;
  const Head value = Head::load(op.value + first);
  return {
      normalised_and_rotated(Head::load(op.key + first), key_gain, op.epsilon, load_turn(op.rotation, row)),
      value};
}

}  // namespace varve::gpu::VARVE_TARGET::attention
