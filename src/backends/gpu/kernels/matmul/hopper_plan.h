// How a launch of hopper_matmul.cu's kernel shapes its work and its shared memory.
#pragma once

#include "backends/gpu/kernels/matmul/matmul_plan.h"

namespace varve::gpu::VARVE_TARGET {

/// Matrices of one type. A *team* is four waves that multiply 64 rows of a matrix as one, and an *item* is
/// the work of a block's teams on one tile of input rows and one part of the columns. The rest is as in
/// MatmulJob.
struct HopperJob {
  /// A fourth would need all the registers that the copying team has.
  static constexpr int kMostTeams = 3;
  static constexpr int kTeamThreads = wave::Panel::kWaves * wave::kLanes;
  /// One more team only copies.
  static constexpr int kThreads = (kMostTeams + 1) * kTeamThreads;
  static constexpr int kMostDepth = 6;

  /// What the copying team tells the others about an item, in its first step.
  struct alignas(wave::kCopyBytes) Stage {
    RowTile tile;                                                    ///< An empty one ends the work.
    alignas(wave::kCopyBytes) float scales[wave::Panel::kMaxLines];  ///< Of the input rows. These come in its
                                                                     ///< last step.
  };

  ops::Projection projections[ops::Linear::kMaxProjections];
  int first_teams[ops::Linear::kMaxProjections] = {};
  int count = 0;
  MatmulJob shape;  ///< What the matrices have in common.
  CopiedBook book;
  bool is_gated = false;

  RoundedRows input;
  int rows = 0;
  const RowTile* tiles = nullptr;
  const std::int32_t* input_rows = nullptr;
  int parts = 1;
  int part_steps = 0;
  bool runs_beside = false;

  int teams = 0;
  int tile_rows = 0;
  int row_blocks = 0;  ///< The items that one tile takes.
  int tile_count = 0;
  int depth = 0;  ///< The stages of the ring. Its weights have fewer, if a slab lasts two steps:
  int slabs = 0;

  /// Where each part of shared memory starts. The panels come first.
  int stages_at = 0;
  int barriers_at = 0;
  int book_at = 0;
  int slabs_at = 0;
  int slab_stride = 0;
};

/// Fills in the job, for matrices of one type.
Launch plan_hopper_matmul(const Context& context, const Matmul& matmul, HopperJob& job);

/// Returns false, and does nothing, unless the GPU has loaded Hopper's own code.
bool launch_on_hopper(Context& context, const Matmul& matmul, bool is_gated);

}  // namespace varve::gpu::VARVE_TARGET
