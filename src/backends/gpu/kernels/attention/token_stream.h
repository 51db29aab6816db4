// Brings a row's keys and values to shared memory as f16 tiles.
//
// A compact entry is copied as it is to the start of its line, and the wave that asked for it widens it in
// place.
#pragma once

#include "backends/gpu/kernels/attention/splits.h"

namespace varve::gpu::VARVE_TARGET::attention {

/// Between the lines of a tile. The padding keeps them in different banks.
constexpr int kLineStride = kHeadDim + 8;
static_assert(sizeof(Piece) == wave::kCopyBytes);

/// The keys and values of some tokens, as the tile products read them.
template <int kTokens>
struct TokenTile {
  Half keys[kTokens][kLineStride];
  Half values[kTokens][kLineStride];
};

/// A line before it is widened.
struct CompactLine {
  static constexpr int kScales = wave::kCopyBytes / sizeof(Half);

  VARVE_DEVICE static CompactLine& at(Half* line) { return *reinterpret_cast<CompactLine*>(line); }

  std::uint8_t codes[kHeadDim];
  Half scales[kScales];  ///< One aligned copy, which may hold a neighbour's too.
  int first_scale;
};

/// Starts to copy an entry to a line, or zeros for kNoEntry. This and the next two are the work of one wave.
VARVE_DEVICE void fetch_line(const ops::KvEntries& entries, int entry, Half* line) {
  const bool exists = entry != kNoEntry;
  const unsigned source = exists ? entry : 0;
  if (entries.encoding == Encoding::kF16) {
    const int piece = wave::lane() * kPieceValues;
    wave::copy_async(line + piece, reinterpret_cast<const Half*>(entries.codes(source)) + piece, exists);
    return;
  }
  CompactLine& compact = CompactLine::at(line);
  const int first_scale =
      static_cast<int>(source * entries.scale_bytes() / sizeof(Half) % CompactLine::kScales);
  const int at = wave::lane() * wave::kCopyBytes;
  const bool takes_scales = at == kHeadDim;
  const void* from = entries.codes(source) + at;
  if (takes_scales) {
    from = entries.scales(source) - first_scale;
    compact.first_scale = first_scale;
  }
  if (takes_scales || at < entries.code_bytes())
    wave::copy_async(reinterpret_cast<std::uint8_t*>(line) + at, from, exists);
}

/// A lane's piece of a compact line. All lanes read theirs before any writes it back.
VARVE_DEVICE Piece widened(Encoding encoding, Half* line) {
  const CompactLine& compact = CompactLine::at(line);
  return decode_piece(encoding, compact.codes, compact.scales + compact.first_scale, wave::lane());
}

VARVE_DEVICE void store_piece(Half* line, const Piece& piece) {
  store_pack(reinterpret_cast<std::uint32_t*>(line + wave::lane() * kPieceValues), piece);
}

/// Brings a list's tokens through a ring of tiles, with all but one of them in flight. A whole block runs it.
template <int kWaves, int kTokens, int kStages>
class TokenStream {
 public:
  using Tile = TokenTile<kTokens>;

  /// Starts to fill all tiles but the last, which is free until the first `next`.
  VARVE_DEVICE TokenStream(const ops::KvCache& cache, const TokenList& list, Tile* ring)
      : cache_(cache), list_(list), ring_(ring), index_(list.begin), entries_(look_up()) {
    VARVE_UNROLL
    for (int i = 0; i < kStages - 1; ++i) fetch();
  }

  /// Waits for a tile, and reuses the one before it.
  VARVE_DEVICE Tile& next() {
    wave::await_copies<kStages - 2>();
    if (cache_.keys.encoding != Encoding::kF16) widen(ring_[after(stage_)]);
    wave::sync_block();
    fetch();
    return ring_[stage_];
  }

  /// Bit j says whether the last tile's token j is in the list.
  [[nodiscard]] VARVE_DEVICE std::uint32_t present() const {
    return static_cast<std::uint32_t>(present_) & kTileBits;
  }

 private:
  static_assert(kLanes % kTokens == 0 && kTokens % kWaves == 0 && kStages * kTokens <= 64);
  static constexpr std::uint32_t kTileBits = ~0U >> (kLanes - kTokens);
  static constexpr int kWaveLines = kTokens / kWaves;

  VARVE_DEVICE static int after(int stage) { return stage == kStages - 1 ? 0 : stage + 1; }

  /// The entries of the next kLanes tokens, one for each lane.
  [[nodiscard]] VARVE_DEVICE int look_up() const { return list_.entry(cache_, index_ + wave::lane()); }

  VARVE_DEVICE void fetch() {
    present_ >>= kTokens;
    if (index_ < list_.end) {
      const int first_lane = (index_ - list_.begin) % kLanes;
      present_ |= std::uint64_t{wave::ballot(entries_ != kNoEntry) >> first_lane & kTileBits}
                  << (kStages - 1) * kTokens;
      // With the encodings as constants, a line's addresses take a few instructions.
      if (cache_.keys.encoding == Encoding::kF16) {
        fetch_lines(Encoding::kF16, Encoding::kF16, first_lane);
      } else if (cache_.values.encoding == Encoding::kInt8) {
        fetch_lines(Encoding::kInt8, Encoding::kInt8, first_lane);
      } else if (cache_.keys.encoding == Encoding::kInt8) {
        fetch_lines(Encoding::kInt8, Encoding::kQ4, first_lane);
      } else {
        fetch_lines(Encoding::kQ4, Encoding::kQ4, first_lane);
      }
      index_ += kTokens;
      if (first_lane + kTokens == kLanes) entries_ = look_up();
    }
    wave::commit_copies();
    stage_ = after(stage_);
  }

  VARVE_DEVICE void fetch_lines(Encoding keys, Encoding values, int first_lane) {
    VARVE_UNROLL_BY(4)
    for (int i = 0; i < kWaveLines; ++i) {
      const int line = i * kWaves + wave::index();
      const int entry = wave::shuffle(entries_, first_lane + line);
      fetch_line({keys, kHeadDim, cache_.keys.memory, cache_.keys.slab_stride}, entry,
                 ring_[stage_].keys[line]);
      fetch_line({values, kHeadDim, cache_.values.memory, cache_.values.slab_stride}, entry,
                 ring_[stage_].values[line]);
    }
  }

  VARVE_DEVICE void widen(Tile& tile) const {
    wave::sync_wave();
    const auto widen_either = [](Encoding encoding, Half(*lines)[kLineStride]) {
      encoding == Encoding::kInt8 ? widen_lines(Encoding::kInt8, lines) : widen_lines(Encoding::kQ4, lines);
    };
    widen_either(cache_.keys.encoding, tile.keys);
    widen_either(cache_.values.encoding, tile.values);
  }

  VARVE_DEVICE static void widen_lines(Encoding encoding, Half (*lines)[kLineStride]) {
    constexpr int kBatch = 4;
    static_assert(kWaveLines % kBatch == 0);
    VARVE_UNROLL_BY(1)
    for (int first = wave::index(); first < kTokens; first += kBatch * kWaves) {
      Piece pieces[kBatch];
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) pieces[i] = widened(encoding, lines[first + i * kWaves]);
      wave::sync_wave();
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) store_piece(lines[first + i * kWaves], pieces[i]);
    }
  }

  const ops::KvCache& cache_;
  TokenList list_;
  Tile* ring_;
  int index_;
  int entries_;
  int stage_ = 0;
  std::uint64_t present_ = 0;  ///< For each tile of the ring, the oldest lowest.
};

}  // namespace varve::gpu::VARVE_TARGET::attention
