// How a launch of matvec.cu's kernel shares out its blocks and their shared memory.
#pragma once

#include "backends/gpu/kernels/matmul/input_groups.h"
#include "backends/gpu/kernels/matmul/matvec.h"
#include "backends/gpu/kernels/matmul/staging.h"

namespace varve::gpu::VARVE_TARGET {

/// A product's part of the grid.
///
/// A *tile* is up to 8 input rows that meet the same matrix, and a *unit* is a few adjacent rows of that
/// matrix. In a *weighted* job, the experts of several rows, the units of all tiles are laid end to end and
/// each block takes a stretch of equal cost. In any other job each tile has its own blocks. A block's waves
/// take turns at its units, and stage each one a *segment* of the columns at a time.
struct MatvecJob {
  static constexpr int kFractionBits = 32;
  static constexpr int kMostPickLaneBits = 3;
  /// Unpacking a tile's weights takes as long as multiplying them by this many rows.
  static constexpr int kUnpackingCost = 2;

  Matvec product;
  const InputGroup* rounded = nullptr;  ///< The input, if the op before has rounded it.
  CopiedBook book;
  int tile_rows = 1;
  int tiles = 0;             ///< The most that one window of rows can have.
  bool is_weighted = false;  ///< Whether the tiles and their sizes follow from the routing.
  int pick_lane_bits = 0;    ///< To gather picks, each has 2 to this power of lanes.
  int first_block = 0;
  int blocks = 1;
  int tile_blocks = 0;  ///< The blocks of each tile, unless the job is weighted.
  /// 1 / tile_blocks, or 1 / blocks if the job is weighted. With kFractionBits, it spares a division.
  std::int64_t fraction = 0;
  int block_units = 0;  ///< Unless the job is weighted, each block has this many units,
  int spare_units = 0;  ///< and the first so many of a tile have one more.
  int threads = 0;      ///< Of each block.
  int waves = 0;        ///< The waves of a block that multiply.
  int lane_bits = 0;    ///< A wave multiplies 2 to this power of rows in one pass.
  int unit_rows = 0;
  int units = 0;      ///< In one matrix.
  int span_bits = 0;  ///< A unit is copied as 2 to this power of spans: one, or one for each row.
  int span_rows = 0;
  int skipped_bytes = 0;  ///< From the end of a row to the start of that row in the wave's next unit.
  int row_step = 0;       ///< From one unit of a wave to its next.
  int row_bytes = 0;
  int segment_groups = 0;
  int segment_bytes = 0;
  int pitch = 0;  ///< Between staged rows, which keep their offsets within a piece.
  int stage_bytes = 0;
  int depth = 0;         ///< The stages that a wave has.
  int early_stages = 0;  ///< Each wave fills this many before the input is there,
  int early_waves = 0;   ///< and the first so many waves fill one more.
  int input_rows = 0;    ///< The rows that shared memory holds at once.
  int input_pitch = 0;
  int input_padding = 0;  ///< See StagedInput.

  /// Where each part of shared memory starts. Each WaveMemory and the TaskList come first.
  int inputs_at = 0;
  int book_at = 0;
  int stages_at = 0;
};

/// What a wave keeps in shared memory, beside its stages, to spare registers.
struct alignas(wave::kCopyBytes) WaveMemory {
  wave::QueueMemory queue;
  int next_task;  ///< The one that its copies enter next.
};

struct MatvecJobs {
  /// A block of this many waves leaves half of the registers to its neighbour.
  static constexpr int kWaves = 16;
  /// AMD's compiler needs twice the registers.
  static constexpr int kMostWaves = wave::kIsAmd ? kWaves : 24;
  static constexpr int kMostTileRows = 8;
  static constexpr int kWavesBytes = kMostWaves * sizeof(WaveMemory);

  MatvecJob job[ops::Linear::kMaxProjections];
  ops::Route route;  ///< It has no logits if the picks are given.
  int count = 0;
  int rows = 0;  ///< Of the input.
  /// Each y of the grid takes a *window* of this many rows, so that a block has a thread for each pick.
  int window_rows = 0;
  bool is_alone = false;  ///< Whether the step has one decode row, which has a kernel of its own.
  bool runs_beside = false;
  bool is_on_tiles = false;  ///< Whether quantised weights are multiplied as in byte_tiles.h.
};

/// Fills in the jobs.
Launch plan_matvecs(const Context& context, std::span<const Matvec> products, MatvecJobs& jobs);

}  // namespace varve::gpu::VARVE_TARGET
