#include "backends/gpu/kernels/matmul/hopper_plan.h"

#include <algorithm>

namespace varve::gpu::VARVE_TARGET {
namespace {

using wave::Panel;

/// Places everything in shared memory, and returns its size.
int lay_out_stages(HopperJob& job, int depth) {
  job.depth = depth;
  // A slab's room is free again once the ring has a free stage for its first step.
  job.slabs = ceil_div(depth - 1, job.shape.slab_steps) + 1;
  job.stages_at = depth * job.tile_rows * Panel::kTerms * int{sizeof(Half)};
  job.barriers_at = job.stages_at + 2 * depth * int{sizeof(HopperJob::Stage)};
  job.book_at = round_up(job.barriers_at + 2 * depth * int{sizeof(std::uint64_t)}, 128);
  job.slabs_at = job.book_at + job.book.bytes();
  job.slab_stride = job.teams * Panel::kWaves * wave::kTile * job.shape.pitch;
  return job.slabs_at + job.slabs * job.slab_stride;
}

/// Takes the deepest ring that fits, and returns its bytes, or 0 if not even two stages do.
int fit_ring(HopperJob& job, int room) {
  for (int depth = HopperJob::kMostDepth; depth >= 2; --depth) {
    if (const int bytes = lay_out_stages(job, depth); bytes <= room) return bytes;
  }
  return 0;
}

/// Estimates the cycles of a launch. A team alone waits for its own unpacking, and several wait for the
/// matrix units.
int cycles_of(const HopperJob& job, int blocks) {
  const int step = std::max(700 + 4 * job.tile_rows, job.teams * (200 + 4 * job.tile_rows));
  const int item = job.part_steps * (job.depth > 2 ? step : step + 200) + 1500;
  return ceil_div(job.row_blocks * job.tile_count * job.parts, blocks) * item;
}

}  // namespace

Launch plan_hopper_matmul(const Context& context, const Matmul& matmul, HopperJob& job) {
  const Properties& gpu = context.stream.properties();
  job.shape = matmul_job_for(context, matmul.projections, job.is_gated);
  job.shape.pitch = staged_pitch(job.shape.slab_bytes);
  job.book = {job.shape.book, quant::book_entry_bytes(job.shape.projection.weights.type)};
  int all_teams = 0;
  for (const ops::Projection& projection :
       matmul.projections.first(job.is_gated ? 1 : matmul.projections.size())) {
    if (!projection.weights.present()) continue;
    job.projections[job.count] = projection;
    job.first_teams[job.count++] = all_teams;
    all_teams += ceil_div(projection.weights.rows, Panel::kWaves * job.shape.wave_rows);
  }

  HopperJob tried = job;
  for (tried.teams = HopperJob::kMostTeams; tried.teams > 0; --tried.teams) {
    for (tried.tile_rows = Panel::kMaxLines; tried.tile_rows > 0; tried.tile_rows -= Panel::kLineGrain) {
      tried.row_blocks = ceil_div(all_teams, tried.teams);
      tried.tile_count = matmul.tiles != nullptr ? matmul.tile_count : ceil_div(matmul.rows, tried.tile_rows);
      if (fit_ring(tried, gpu.shared_bytes) > 0 &&
          (job.teams == 0 || cycles_of(tried, gpu.multiprocessors) < cycles_of(job, gpu.multiprocessors)))
        job = tried;
      if (matmul.tiles != nullptr) break;
    }
  }

  // Copies of a code book are worth more than a fourth stage.
  job.book.fit(gpu.shared_bytes - lay_out_stages(job, 3) + job.book.bytes());
  const int items = job.row_blocks * job.tile_count * job.parts;
  return {{std::min(items, gpu.multiprocessors)}, HopperJob::kThreads, fit_ring(job, gpu.shared_bytes)};
}

}  // namespace varve::gpu::VARVE_TARGET
