// The two kinds of team in hopper_matmul.cu's kernel.
#pragma once
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#include <algorithm>

#include "backends/gpu/kernels/matmul/hopper_plan.h"
#include "backends/gpu/kernels/matmul/wave_weights.h"
#include "backends/gpu/wave/cuda/hopper_ring.h"

namespace varve::gpu::VARVE_TARGET::hopper {

using wave::kTile;
using wave::Panel;
using wave::Ring;
using wave::Sums;

/// This many lanes copy adjacent pieces of one row, which make a line of the caches.
constexpr int kRowLanes = 8;
constexpr int kRowsAtOnce = wave::kLanes / kRowLanes;
constexpr int kLineBytes = kRowLanes * wave::kCopyBytes;

VARVE_DEVICE HopperJob::Stage& stage_at(const HopperJob& job, const Ring& ring) {
  return reinterpret_cast<HopperJob::Stage*>(wave::shared() + job.stages_at)[ring.turn()];
}

VARVE_DEVICE Panel panel_at(const HopperJob& job, const Ring& ring) {
  return {wave::shared<Half>() + ring.stage() * job.tile_rows * Panel::kTerms, job.tile_rows};
}

/// A wave's share of an item.
struct Share {
  VARVE_DEVICE Share(const HopperJob& job, unsigned item, int wave_index)
      : part(static_cast<int>(item / job.row_blocks / job.tile_count)) {
    const int team = static_cast<int>(item % job.row_blocks) * job.teams + wave_index / Panel::kWaves;
    VARVE_UNROLL_BY(1)
    while (projection + 1 < job.count && team >= job.first_teams[projection + 1]) ++projection;
    const int team_row = (team - job.first_teams[projection]) * Panel::kWaves * job.shape.wave_rows;
    first_row = team_row + wave_index % Panel::kWaves * job.shape.wave_rows;
    has_work = team_row < job.projections[projection].weights.rows;
  }

  [[nodiscard]] VARVE_DEVICE const std::uint8_t* weights(const HopperJob& job, int expert) const {
    return job.projections[projection].weights[expert].data + std::int64_t{first_row} * job.shape.row_bytes;
  }

  int part;
  int projection = 0;
  int first_row = 0;
  bool has_work = false;  ///< The waves of a team agree on it.
};

/// Follows the slabs of weights through their own ring.
struct Slabs {
  /// Returns whether the step starts a slab.
  VARVE_DEVICE bool move_to(const HopperJob& job, int step, int slab_steps) {
    if ((step & (slab_steps - 1)) != 0) return false;
    index = index + 1 == job.slabs ? 0 : index + 1;
    return true;
  }

  [[nodiscard]] VARVE_DEVICE std::uint8_t* rows_of(const HopperJob& job, int wave_index) const {
    return wave::shared() + job.slabs_at + index * job.slab_stride + wave_index * kTile * job.shape.pitch;
  }

  int index = -1;
};

/// A lane's two lines, `pair` and 8 more, are adjacent rows of a matrix, so that it can store two results at
/// once. In a gated product they are the same row of both matrices. This is a line's distance in bytes from
/// the wave's first.
VARVE_DEVICE std::int64_t offset_of_line(const HopperJob& job, int pair, int slot) {
  const MatmulJob& shape = job.shape;
  return job.is_gated ? pair * shape.row_bytes + slot * shape.second_matrix
                      : (2 * pair + slot) * shape.row_bytes;
}

/// The work of a wave that copies. It takes four lines of every tile of 16, both of the weights and of the
/// input.
class Copier {
 public:
  VARVE_DEVICE Copier(const HopperJob& job, const Ring& ring, int index)
      : job_(job), ring_(ring), line_(index * kRowsAtOnce + wave::lane() / kRowLanes) {}

  VARVE_DEVICE void run() {
    for (unsigned item = wave::block_x();; item += wave::blocks_x()) {
      const int part = static_cast<int>(item / job_.row_blocks / job_.tile_count);
      if (part >= job_.parts) break;
      const RowTile tile =
          tile_at(job_.tiles, item / job_.row_blocks % job_.tile_count, job_.rows, job_.tile_rows);
      if (wave::uniform(tile.size) == 0) break;
      copy_item(item, part, {wave::uniform(tile.expert), tile.first, wave::uniform(tile.size)});
    }
    ring_.await_empty();
    post({});
    ring_.finish_filling();
    wave::commit_copies();
    wave::await_copies();
  }

 private:
  static constexpr int kTiles = Panel::kMaxLines / kTile;

  /// This lane's row in the first wave of a team, and the number of that team's waves in which it exists.
  struct TeamRow {
    const std::uint8_t* start = nullptr;
    int waves = 0;
  };

  VARVE_DEVICE static int piece() {
    return static_cast<int>(static_cast<unsigned>(wave::thread()) % kRowLanes);
  }

  VARVE_DEVICE void post(const RowTile& tile) const {
    if (line_ == 0 && piece() == 0) stage_at(job_, ring_).tile = tile;
  }

  VARVE_DEVICE void copy_item(unsigned item, int part, const RowTile& tile) {
    const MatmulJob& shape = job_.shape;
    // The lanes of a line each look up that line of one tile.
    int input_row = tile.first + std::min(piece() * kTile + line_, tile.size - 1);
    if (job_.input_rows != nullptr) input_row = job_.input_rows[input_row];

    TeamRow rows[HopperJob::kMostTeams];
    VARVE_UNROLL
    for (int team = 0; team < HopperJob::kMostTeams; ++team) {
      if (team >= job_.teams) break;
      const Share own(job_, item, team * Panel::kWaves);
      const int pair = line_ % (kTile / 2);
      const int slot = line_ / (kTile / 2);
      const int left = job_.projections[own.projection].weights.rows - own.first_row -
                       (job_.is_gated ? pair : 2 * pair + slot);
      rows[team] = {own.weights(job_, tile.expert) + offset_of_line(job_, pair, slot),
                    (left + shape.wave_rows - 1) >> (job_.is_gated ? 3 : 4)};
    }
    unsigned starts[kTiles];
    VARVE_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      const unsigned row = wave::shuffle(input_row, (wave::lane() & -kRowLanes) + i);
      starts[i] = wave::settled(row * (job_.input.pitch / Panel::kPieceTerms) + piece());
    }

    const int first_step = part * job_.part_steps;
    VARVE_UNROLL_BY(1)
    for (int step = first_step; step < first_step + job_.part_steps; ++step) {
      ring_.await_empty();
      if (slabs_.move_to(job_, step, shape.slab_steps)) {
        const int done = (step >> (shape.slab_steps - 1)) * shape.slab_bytes;
        VARVE_UNROLL
        for (int team = 0; team < HopperJob::kMostTeams; ++team) {
          if (team < job_.teams) copy_slab(team, rows[team], done);
        }
      }
      copy_panel(starts, step, tile.size);
      if (step == first_step) post(tile);
      if (step + 1 == first_step + job_.part_steps) {
        wave::copy_float_async(stage_at(job_, ring_).scales + piece() * kTile + line_,
                               &job_.input.scale(input_row, part, job_.parts));
      }
      ring_.finish_filling();
    }
  }

  /// Rows past the matrix's end are left as they are, and reach only sums that are dropped. The rows of a
  /// team's waves lie whole pieces apart, so they are cut alike.
  VARVE_DEVICE void copy_slab(int team, const TeamRow& row, int done) const {
    const MatmulJob& shape = job_.shape;
    const int skipped = piece() * wave::kCopyBytes - wave::offset_in_piece(row.start + done);
    const std::uint8_t* from = row.start + (done + skipped);
    std::uint8_t* to = wave::settled_shared(slabs_.rows_of(job_, team * Panel::kWaves) + line_ * shape.pitch +
                                            piece() * wave::kCopyBytes);
    VARVE_UNROLL_BY(1)
    for (int left = std::min(shape.slab_bytes, shape.row_bytes - done) - skipped; left > 0;
         left -= 2 * kLineBytes, from += 2 * kLineBytes, to += 2 * kLineBytes) {
      VARVE_UNROLL
      for (int i = 0; i < 2 * Panel::kWaves; ++i) {
        const int at = i % 2 * kLineBytes;
        wave::copy_async_if(i / 2 < row.waves && at < left, to + i / 2 * kTile * shape.pitch + at,
                            from + static_cast<unsigned>(i / 2 * shape.wave_rows * shape.row_bytes) + at);
      }
    }
  }

  VARVE_DEVICE void copy_panel(const unsigned (&starts)[kTiles], int step, int size) const {
    Half* to = wave::settled_shared(panel_at(job_, ring_).piece(line_, piece()));
    Half* second_half = wave::settled_shared(to + job_.tile_rows * Panel::kTerms / 2);
    const auto* pieces = reinterpret_cast<const wave::Piece*>(job_.input.values) + step * Panel::kPieces;
    VARVE_UNROLL
    for (int i = 0; i < kTiles; ++i) {
      wave::copy_async_if(i * kTile < size, to + i * kTile * Panel::kTerms / 2, pieces + starts[i]);
      wave::copy_async_if(i * kTile < size, second_half + i * kTile * Panel::kTerms / 2,
                          pieces + starts[i] + kRowLanes);
    }
  }

  const HopperJob& job_;
  Ring ring_;
  Slabs slabs_;
  int line_;
};

/// A group of any quantised format, half way to what `expand_group` gives.
struct ScaledGroup {
  template <class Format>
  VARVE_DEVICE static ScaledGroup of(const std::uint8_t* slab, unsigned index, const quant::SpacedBook& book,
                                     float factor) {
    const quant::Group weights = unpack_group<Format>(slab, index, book);
    // Codes that have a bias are never negative.
    constexpr std::uint32_t kLift = Format::kBias == 0 && !Format::kHasMin ? 0x80 : 0;
    ScaledGroup group{.zero = (0x6400 + kLift + Format::kBias) * 0x10001U};
    VARVE_UNROLL
    for (int i = 0; i < quant::kGroupWords; ++i) group.codes[i] = weights.codes[i] ^ (kLift * 0x01010101U);
    const auto both = [&](float whole, const int (&steps)[2]) {
      return wave::pack_halves(whole * factor * static_cast<float>(steps[0]),
                               whole * factor * static_cast<float>(steps[1]));
    };
    group.scales = both(weights.scale, weights.steps);
    if constexpr (Format::kHasMin) group.offsets = both(-weights.min, weights.min_steps);
    return group;
  }

  /// The four weights of one word of the codes.
  [[nodiscard]] VARVE_DEVICE Pack<std::uint32_t, 2> pairs(int word) const {
    const auto half = [&](std::uint32_t both) {
      return word < 4 ? __low2half2(bits_as<__half2>(both)) : __high2half2(bits_as<__half2>(both));
    };
    const std::uint32_t own = wave::settled(codes[word]);
    const auto convert = [&](std::uint32_t selector) {
      // The f16 with the bytes 0x64 and b is 1024 + b.
      const auto lifted = bits_as<__half2>(__byte_perm(own, 0x64646464, selector));
      return bits_as<std::uint32_t>(
          __hfma2(__hsub2(lifted, bits_as<__half2>(zero)), half(scales), half(offsets)));
    };
    return {{convert(0x4140), convert(0x4342)}};
  }

  std::uint32_t codes[quant::kGroupWords] = {};  ///< Unsigned.
  std::uint32_t zero = 0;    ///< Twice, the f16 of 1024 more than the code that stands for 0.
  std::uint32_t scales = 0;  ///< An f16 for each half of the group.
  std::uint32_t offsets = 0;
};

/// The work of a wave that multiplies.
class Multiplier {
 public:
  VARVE_DEVICE Multiplier(const HopperJob& job, const Ring& ring, int wave_index)
      : job_(job), ring_(ring), wave_index_(wave_index) {}

  VARVE_DEVICE void run() {
    for (unsigned item = wave::block_x();; item += wave::blocks_x()) {
      ring_.await_full();
      const RowTile& posted = stage_at(job_, ring_).tile;
      const RowTile tile{wave::uniform(posted.expert), wave::uniform(posted.first),
                         wave::uniform(posted.size)};
      if (tile.size == 0) return;
      const Share own(job_, item, wave_index_);
      if (!own.has_work) {
        skip();
        continue;
      }
      wave::PanelSums sums;
      const float* scales = multiply(own, tile, sums);
      store(own, tile, sums, scales + Sums::column(0));
    }
  }

 private:
  VARVE_DEVICE void skip() {
    VARVE_UNROLL_BY(1)
    for (int step = 0; step < job_.part_steps; ++step) {
      slabs_.move_to(job_, step, job_.shape.slab_steps);
      ring_.await_full();
      ring_.finish_using();
    }
  }

  [[nodiscard]] VARVE_DEVICE float weight_scale(const Share& own, int slot) const {
    return job_.is_gated && slot == 1 ? job_.shape.second_scale
                                      : job_.projections[own.projection].weights.f16_scale;
  }

  /// Returns the scales of the input rows.
  VARVE_DEVICE const float* multiply(const Share& own, const RowTile& tile, wave::PanelSums& sums) {
    using wave::Left;
    constexpr int kStepGroups = Panel::kTerms / quant::kGroupValues;
    const MatmulJob& shape = job_.shape;
    const unsigned lane = wave::thread() & (wave::kLanes - 1);
    const int pair = static_cast<int>(lane / Left::kShares);
    const int share = wave::settled(static_cast<int>(lane % Left::kShares));
    const int lane_at = wave::settled(pair * shape.pitch);
    const quant::SpacedBook book = job_.book.staged_at(wave::shared() + job_.book_at);
    const std::uint8_t* weights = own.weights(job_, tile.expert);
    const int offsets[] = {wave::settled(wave::offset_in_piece(weights + offset_of_line(job_, pair, 0))),
                           wave::settled(wave::offset_in_piece(weights + offset_of_line(job_, pair, 1)))};
    const float factors[] = {ops::inverse_scale(weight_scale(own, 0)),
                             ops::inverse_scale(weight_scale(own, 1))};

    const quant::Type type = shape.projection.weights.type;

    const float* scales = nullptr;
    // Calls `visit(rows, group)` for each step, once it has arrived.
    const auto for_each_step = [&](const auto& visit) {
      const int end_step = (own.part + 1) * job_.part_steps;
      VARVE_UNROLL_BY(1)
      for (int step = own.part * job_.part_steps; step < end_step; ++step) {
        slabs_.move_to(job_, step, shape.slab_steps);
        // Past the last column the input is zero, and any group will do.
        const bool exists =
            (step * kStepGroups + share) * quant::kGroupValues < shape.projection.weights.columns;
        const unsigned group =
            wave::settled(exists ? (step & (shape.slab_steps - 1)) * kStepGroups + share : 0);
        const int done = (step >> (shape.slab_steps - 1)) * shape.slab_bytes;
        // A row keeps its offset within a piece.
        const auto row_of = [&](int slot) {
          return wave::settled_shared(slabs_.rows_of(job_, wave_index_) + slot * kTile / 2 * shape.pitch +
                                      lane_at + ((offsets[slot] + done) & (wave::kCopyBytes - 1)));
        };
        const std::uint8_t* const rows[] = {row_of(0), row_of(1)};
        ring_.await_full();
        wave::publish_panel();
        scales = stage_at(job_, ring_).scales;
        visit(rows, group % (2 * kStepGroups));
      }
    };
    wave::PanelFactors left;
    const auto set_line = [&](int slot, const Pack<std::uint32_t, 16>& pairs) {
      VARVE_UNROLL
      for (int i = 0; i < 16; ++i) left[i / Left::kShareWords].pair(slot, i % Left::kShareWords) = pairs[i];
    };

    if (quant::is_float(type)) {
      for_each_step([&](const std::uint8_t* const* rows, unsigned group) {
        quant::with_format(type, [&]<class Format>(Format /*format*/) {
          if constexpr (quant::is_float(Format::kType)) {
            set_line(0, expand_group<Format>(rows[0], group, book, factors[0]));
            set_line(1, expand_group<Format>(rows[1], group, book, factors[1]));
          } else {
            __builtin_unreachable();
          }
        });
        wave::multiply_panel(sums, left, panel_at(job_, ring_), tile.size);
        ring_.finish_using();
      });
      return scales;
    }

    for_each_step([&](const std::uint8_t* const* rows, unsigned group) {
      ScaledGroup groups[2];
      quant::with_format(type, [&]<class Format>(Format /*format*/) {
        if constexpr (quant::is_float(Format::kType)) {
          __builtin_unreachable();
        } else {
          groups[0] = ScaledGroup::of<Format>(rows[0], group, book, factors[0]);
          groups[1] = ScaledGroup::of<Format>(rows[1], group, book, factors[1]);
        }
      });
      const auto factor = [&](int k) {
        Left made;
        VARVE_UNROLL
        for (int slot = 0; slot < Left::kLinesPerLane; ++slot) {
          const auto pairs = groups[slot].pairs(k);
          made.pair(slot, 0) = pairs[0];
          made.pair(slot, 1) = pairs[1];
        }
        return made;
      };
      wave::multiply_panel_by<quant::kGroupWords, true>(sums, factor, panel_at(job_, ring_), tile.size);
      ring_.finish_using();
    });
    return scales;
  }

  VARVE_DEVICE void store(const Share& own, const RowTile& tile, const wave::PanelSums& sums,
                          const float* scales) const {
    const ops::Projection& projection = job_.projections[own.projection];
    const int width = projection.weights.rows;
    const int column = own.first_row + Sums::row(0) * (job_.is_gated ? 1 : 2);
    const int lines = column < width ? tile.size - Sums::column(0) : 0;
    const std::int64_t first_row = std::int64_t{own.part} * job_.rows + tile.first + Sums::column(0);
    float* const output = projection.output + (first_row * width + column);
    const float weight_scales[] = {weight_scale(own, 0), weight_scale(own, 1)};
    const auto for_each_line = [&](const auto& write) {
      VARVE_UNROLL
      for (int n = 0; n < Panel::kMaxLines / kTile; ++n) {
        if (n * kTile >= tile.size) break;
        VARVE_UNROLL
        for (int i = 0; i < Sums::kCount; ++i) {
          constexpr int kToSecond = 2;
          if (Sums::slot(i) != 0) continue;
          const int line = n * kTile + Sums::column_of(0, Sums::place(i));
          write(line < lines, output + line * width, sums[n].value[i] * (scales[line] * weight_scales[0]),
                sums[n].value[(i + kToSecond) % Sums::kCount] * (scales[line] * weight_scales[1]));
        }
      }
    };
    if (job_.is_gated) {
      for_each_line([](bool exists, float* to, float gate, float up) {
        const float gated = wave::silu(gate) * up;
        if (exists) *to = gated;
      });
    } else if (width % 2 == 0) {
      for_each_line([](bool exists, float* to, float first, float second) {
        if (exists) store_pack<2>(to, {{first, second}});
      });
    } else {
      for_each_line([&](bool exists, float* to, float first, float second) {
        if (exists) to[0] = first;
        if (exists && column + 1 < width) to[1] = second;
      });
    }
  }

  const HopperJob& job_;
  Ring ring_;
  Slabs slabs_;
  int wave_index_;
};

}  // namespace varve::gpu::VARVE_TARGET::hopper

#endif
