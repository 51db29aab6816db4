#pragma once

#include <span>

#include "backends/gpu/kernels/matmul/rounded_rows.h"
#include "backends/gpu/kernels/matmul/row_tile.h"
#include "backends/gpu/runtime/context.h"
#include "ops/linear.h"

namespace varve::gpu::VARVE_TARGET {

/// A listed tile, or else a part of `rows` that are cut evenly.
VARVE_DEVICE RowTile tile_at(const RowTile* tiles, int index, int rows, int tile_rows) {
  const int first = index * tile_rows;
  if (tiles != nullptr) return tiles[index];
  return {0, first, rows - first < tile_rows ? rows - first : tile_rows};
}

/// Matrices times the rows of a prefill.
struct Matmul {
  RoundedRows input;
  int rows = 0;                                  ///< Of each output.
  std::span<const ops::Projection> projections;  ///< Absent matrices are skipped.

  /// For stacks of experts: the rows, sorted by expert and cut into tiles of at most `matmul_tile_rows`.
  const RowTile* tiles = nullptr;
  int tile_count = 0;
  /// Which input row each output row reads, if not its own.
  const std::int32_t* input_rows = nullptr;
  bool keeps_halves = false;  ///< Even on a GPU that would round the input of quantised weights to int8.
  /// The columns are cut into this many parts, each a multiple of kPartGrain, whose products are not added:
  /// an output is [parts, rows, weights.rows]. That gives a narrow matrix more blocks.
  int parts = 1;
  bool runs_beside = false;  ///< See wave::run_beside.

  static constexpr int kPartGrain = 256;
};

/// The most rows that a tile may have on this GPU, for these matrices.
int matmul_tile_rows(const Context& context, std::span<const ops::Projection> projections);

void launch_matmul(Context& context, const Matmul& matmul);

/// For the projections gate and up, gives silu(gate) * up, which lies in one or both of their outputs.
Input launch_gated(Context& context, const Matmul& matmul);

/// The same, with each projection's own product in its output.
inline Input gate_outputs(Context& context, const Matmul& matmul) {
  launch_matmul(context, matmul);
  return {matmul.projections[0].output, Input::Kind::kSwiglu, matmul.projections[1].output};
}

}  // namespace varve::gpu::VARVE_TARGET
