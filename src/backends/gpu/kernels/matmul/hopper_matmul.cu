// matmul.cu's product with the same bits, as Hopper does it best.
//
// Bound by shared memory and by unpacking. Each multiprocessor has one block, which works through many items.
// One team only copies, into a ring of stages, and runs ahead into the next item while the others store their
// results. The other teams never wait for each other, so one unpacks while another has the matrix units.
#include <algorithm>

#include "backends/gpu/kernels/matmul/hopper_plan.h"
#include "backends/gpu/kernels/matmul/hopper_teams.h"
#include "backends/gpu/kernels/matmul/wave_weights.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
VARVE_KERNEL(HopperJob::kThreads, 1) void multiply_items(VARVE_ARGUMENT(HopperJob) job) {
  const int wave_index = wave::uniform(wave::index());
  const wave::Ring ring(reinterpret_cast<std::uint64_t*>(wave::shared() + job.barriers_at), job.depth);
  if (wave::thread() == 0) ring.set_up(wave::Panel::kWaves, job.teams * wave::Panel::kWaves);
  job.book.stage(wave::shared() + job.book_at);
  wave::commit_copies();
  wave::await_copies();
  wave::sync_block();
  job.runs_beside ? wave::start_next() : wave::await_inputs();

  const int copier = wave_index - HopperJob::kMostTeams * wave::Panel::kWaves;
  if (copier >= 0) {
    wave::lower_registers_to<56>();
    hopper::Copier(job, ring, copier).run();
    // As in wave::run_beside, but after the work.
    if (job.runs_beside && wave::block_x() == 0) wave::await_inputs();
  } else {
    wave::raise_registers_to<152>();
    if (wave_index < job.teams * wave::Panel::kWaves) hopper::Multiplier(job, ring, wave_index).run();
  }
}
#else
/// This takes too few threads, by which the host tells it from the real one.
VARVE_KERNEL(wave::kLanes, 1) void multiply_items(VARVE_ARGUMENT(HopperJob) /*job*/) {}
#endif

}  // namespace

bool launch_on_hopper(Context& context, const Matmul& matmul, bool is_gated) {
  if (context.stream.most_threads(multiply_items) < HopperJob::kThreads) return false;
  // The copies count on it, and only MXFP4 can have rows of an odd length.
  const auto is_odd = [](const ops::Projection& projection) {
    return projection.weights.row_bytes() % 2 != 0;
  };
  if (std::ranges::any_of(matmul.projections, is_odd)) return false;
  Matmul part = matmul;
  for (std::span<const ops::Projection> rest = matmul.projections; !rest.empty();) {
    const auto differs = [&](const ops::Projection& other) {
      return !other.weights.present() || other.weights.type != rest[0].weights.type;
    };
    part.projections = {rest.begin(), std::find_if(rest.begin() + 1, rest.end(), differs)};
    rest = rest.subspan(part.projections[0].weights.present() ? part.projections.size() : 1);
    if (!part.projections[0].weights.present()) continue;

    HopperJob job{.is_gated = is_gated,
                  .input = matmul.input,
                  .rows = matmul.rows,
                  .tiles = matmul.tiles,
                  .input_rows = matmul.input_rows,
                  .parts = matmul.parts,
                  .part_steps = matmul.input.pitch / wave::Panel::kTerms / matmul.parts,
                  .runs_beside = std::exchange(part.runs_beside, true)};
    const Launch shape = plan_hopper_matmul(context, part, job);
    context.stream.launch(multiply_items, shape, job);
  }
  return true;
}

}  // namespace varve::gpu::VARVE_TARGET
