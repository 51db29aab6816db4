// How a launch of matmul.cu's kernel shapes its blocks and shares them out.
#pragma once

#include "backends/gpu/kernels/matmul/matmul.h"
#include "backends/gpu/kernels/matmul/staging.h"

namespace varve::gpu::VARVE_TARGET {

/// A matrix's part of the grid. Its columns pass in *steps* of a panel's terms. A *slab* is what is staged at
/// once: a step's columns, or a block of two steps.
struct MatmulJob {
  ops::Projection projection;
  Book book;
  int first_wave = 0;
  int row_bytes = 0;
  int slab_steps = 0;
  int slab_bytes = 0;
  int pitch = 0;                   ///< 0 for F32 weights, which are too large to stage and are read in place.
  int wave_rows = wave::kTile;     ///< Of the matrix: half as many, if there is a second one.
  std::int64_t second_matrix = 0;  ///< The bytes from a gate to its up matrix.
  float second_scale = 1;  ///< The f16 scale of a tile's second half of rows, which that matrix takes.
};

struct MatmulJobs {
  static constexpr int kMostWaves = (wave::kIsAmd ? 1 : 4) * wave::Panel::kWaves;
  static constexpr int kPanels = wave::kCopiesInBackground ? 2 : 1;
  /// Whether a lane's sums lie in two rows, half a tile apart, as a second matrix needs.
  static constexpr bool kPairsRows = wave::Sums::kRowsPerLane == 2;

  /// Shared memory holds the panels of inputs and their scales, then the code book and the weights.
  static constexpr int panel_bytes(int tile_rows) {
    return tile_rows * static_cast<int>(kPanels * sizeof(Half) * wave::Panel::kTerms);
  }
  static constexpr int input_bytes(int tile_rows) {
    return panel_bytes(tile_rows) + tile_rows * static_cast<int>(sizeof(float));
  }

  MatmulJob job[ops::Linear::kMaxProjections];
  int count = 0;
  RoundedRows input;
  int rows = 0;
  int tile_rows = 0;
  int parts = 1;
  int part_steps = 0;
  int stages = 1;  ///< For each wave's weights: 1 or 2.
  const RowTile* tiles = nullptr;
  const std::int32_t* input_rows = nullptr;
  bool runs_beside = false;
  bool is_gated = false;  ///< Whether there is one job, with a second matrix.
};

/// The job of the first projection. If it is gated, the second is its up matrix.
MatmulJob matmul_job_for(const Context& context, std::span<const ops::Projection> projections, bool is_gated);

/// Fills in the jobs, their tile's rows and their stages.
Launch plan_matmul(const Context& context, const Matmul& matmul, MatmulJobs& jobs);

}  // namespace varve::gpu::VARVE_TARGET
