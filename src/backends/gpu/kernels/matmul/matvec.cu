// Matrices times decode rows: where decoding spends its time.
//
// One wave of blocks shares out the work: see matvec_plan.h. A block stages its code book and rounds its
// input rows once; then each wave, on its own, streams weights through its stages in shared memory and
// multiplies them by every row of their tile.
//
// While copies saturate the memory, any other load takes several microseconds. So only the first few stages
// are filled before the input is there.
//
// A long launch of one row is bound by memory: on an H200, Flash-Next's head reads at 76% of the bandwidth. A
// layer's launches are so short that the wait at their start and their tail halve that. Several rows are
// bound by instructions: with eight, the experts read at 40 to 50%, and the dense products at about 20%.
#include "backends/gpu/kernels/matmul/matvec.h"

#include <algorithm>

#include "backends/gpu/kernels/expert_picker.h"
#include "backends/gpu/kernels/matmul/walk.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

VARVE_DEVICE const MatvecJob& job_of_block(const MatvecJobs& jobs) {
  int index = 0;
  while (index + 1 < jobs.count && wave::block_x() >= jobs.job[index + 1].first_block) ++index;
  return jobs.job[wave::uniform(index)];
}

/// How many of a wave's stages it fills before the input is there.
VARVE_DEVICE int early_stages_of(const MatvecJob& job, int wave_index) {
  return job.early_stages + (wave_index < job.early_waves ? 1 : 0);
}

/// Lane i names the input's row that becomes row i.
VARVE_DEVICE void fill_inputs(const MatvecJob& job, int rows, int input_row, int padding = 0) {
  const ops::Matrix& matrix = job.product.weights;
  StagedInput(wave::shared() + job.inputs_at, rows, matrix.columns, padding)
      .fill(job.product.input, job.rounded, quant::is_float(matrix.type), input_row, job.threads);
  if (job.book.is_copied_async() || job.rounded != nullptr) {
    wave::commit_copies();
    wave::await_copies();
  }
  wave::sync_block();
}

/// Returns the matrix of a lone row's pick. The whole block calls it, while its stages are still empty.
VARVE_DEVICE int matrix_of_pick(const MatvecJobs& jobs, const MatvecJob& job, int pick) {
  static_assert(kMostMatvecExperts <= MatvecJobs::kWaves * wave::kLanes);
  if (jobs.route.logits == nullptr) return job.product.picks.matrices[pick];
  const LanePick picks = reinterpret_cast<ExpertPicker*>(wave::shared() + job.stages_at)->pick(jobs.route, 0);
  // The stages are about to take over the picker's memory.
  wave::CopyQueue::order_stores();
  wave::sync_block();
  // The down product has time to spare before its wait, and no kernel that is still running reads the
  // routing.
  if (job.product.follows_experts && wave::block_x() == job.first_block && wave::uniform(wave::index()) == 0)
    picks.store(jobs.route.routing, 0);
  return wave::shuffle(picks.id, pick);
}

/// Multiplies a step's only row.
VARVE_KERNEL(MatvecJobs::kWaves* wave::kLanes, 2)
void multiply_row(VARVE_ARGUMENT(MatvecJobs) argument) {
  const MatvecJobs& jobs = wave::in_place(argument);
  const MatvecJob& job = job_of_block(jobs);
  const Matvec& product = job.product;
  const int wave_index = wave::uniform(wave::index());
  Walk<false> walk(job, wave_index);
  Task task = fixed_task(jobs, job);

  // Of the weights and the input, whichever does not depend on the kernel ahead comes before the wait.
  const bool knows_weights = !product.picks.present() || product.follows_experts;
  const bool knows_input = product.precedes_routing;
  const auto begin = [&] {
    if (product.picks.present()) task.matrix = wave::uniform(matrix_of_pick(jobs, job, task.rows[0]));
    if (task.matrix < 0) task.end_row = task.first_row;
    walk.begin(task);
  };
  int filled = 0;
  if (knows_weights) {
    begin();
    filled = early_stages_of(job, wave_index);
    walk.fill_stages(0, filled);
  }
  job.book.stage(wave::shared() + job.book_at);
  if (!knows_input) wave::await_inputs();
  fill_inputs(job, 1, product.follows_experts ? task.rows[0] : 0);
  if (knows_input) wave::await_inputs();
  if (!knows_weights) begin();
  if (filled == 0) {
    // The waves' first stages arrive sooner without their second ones among them.
    walk.fill_stages(0, ++filled);
    walk.await_first_stage();
  }
  walk.fill_stages(filled, job.depth);

  const StagedInput input(wave::shared() + job.inputs_at, 1, product.weights.columns);
  const quant::SpacedBook book = job.book.staged_at(wave::shared() + job.book_at);
  quant::with_format(product.weights.type,
                     [&](auto format) { walk.multiply<decltype(format), 1>(task, input, book); });
}

/// Adjacent tasks whose input rows fit in shared memory together. Lane i knows which becomes row i.
struct TaskBatch {
  int end = 0;
  int rows = 0;
  int input_row = 0;
};

VARVE_DEVICE TaskBatch next_batch(const MatvecJob& job, int first) {
  TaskList& list = TaskList::of_block();
  TaskBatch batch{first};
  int output_row = 0;
  VARVE_UNROLL_BY(1)
  for (; batch.end < list.count; ++batch.end) {
    const Task& task = list[batch.end];
    if (batch.rows + StagedInput::padded(task.size) > job.input_rows) break;
    if (wave::lane() >= batch.rows)
      output_row = task.rows[std::min(wave::lane() - batch.rows, task.size - 1)];
    batch.rows += task.size;
  }
  const Picks& picks = job.product.picks;
  batch.input_row = picks.input_rows != nullptr ? picks.input_rows[output_row] : output_row;
  if (picks.slots > 1 && !job.product.follows_experts) batch.input_row /= picks.slots;
  return batch;
}

template <bool kOnTiles>
VARVE_DEVICE void multiply_batch(const MatvecJob& job, Walk<true>& walk, int first, int end) {
  const quant::SpacedBook book = job.book.staged_at(wave::shared() + job.book_at);
  std::uint8_t* inputs = wave::shared() + job.inputs_at;
  VARVE_UNROLL_BY(1)
  for (int index = first; index < end; ++index) {
    const ops::Matrix& matrix = wave::reread(job).product.weights;
    const Task& task = TaskList::of_block()[index];
    const StagedInput input(inputs, wave::block_uniform(task.size), matrix.columns,
                            kOnTiles ? job.input_padding : 0);
    quant::with_format(matrix.type, [&](auto format) {
      using Format = decltype(format);
      if constexpr (quant::is_float(Format::kType)) {
        walk.multiply<Format, MatvecJobs::kMostTileRows>(task, input, book);
#ifndef VARVE_AMD
      } else if constexpr (kOnTiles) {
        walk.multiply_tiles<Format>(task, input, book);
#endif
      } else if (input.rows() == 1) {
        // Most experts have one row.
        walk.multiply<Format, 1>(task, input, book);
      } else {
        walk.multiply<Format, MatvecJobs::kMostTileRows>(task, input, book);
      }
    });
    inputs += input.rows() * job.input_pitch;
  }
}

/// Multiplies several rows. The grid is [the blocks of all jobs, windows]. A multiprocessor has the registers
/// for twice kWaves, in one block or in two; but only for kWaves on byte tiles.
template <bool kOnTiles>
VARVE_KERNEL((wave::kIsAmd || kOnTiles ? 1 : 2) * MatvecJobs::kWaves * wave::kLanes, wave::kIsAmd ? 2 : 1)
void multiply_rows(VARVE_ARGUMENT(MatvecJobs) argument) {
  const MatvecJobs& jobs = wave::in_place(argument);
  const MatvecJob& job = job_of_block(jobs);
  const bool has_picks = job.product.picks.present();
  if (jobs.runs_beside) {
    wave::run_beside();
    if (wave::block_x() >= job.first_block + job.blocks) return;
  }
  TaskList& list = TaskList::of_block();
  if (wave::thread() == 0) {
    list[0] = fixed_task(jobs, job);
    list.count = !has_picks && list[0].size > 0 ? 1 : 0;
  }
  const int wave_index = wave::uniform(wave::index());
  Walk<true> walk(job, wave_index);
  job.book.stage(wave::shared() + job.book_at);

  const bool knows_weights = !has_picks || job.product.follows_experts;
  if (!knows_weights && !jobs.runs_beside) wave::await_inputs();
  has_picks ? TaskFinder(jobs, job).find_tasks() : wave::sync_block();
  walk.begin();
  walk.fill_stages(0, early_stages_of(job, wave_index));
  TaskBatch batch = next_batch(job, 0);
  if (knows_weights && !jobs.runs_beside) wave::await_inputs();

  for (int first = 0; first < wave::block_uniform(list.count); first = wave::block_uniform(batch.end)) {
    if (first > 0) {
      batch = next_batch(wave::reread(job), first);
      wave::sync_block();
    }
    fill_inputs(wave::reread(job), wave::block_uniform(batch.rows), batch.input_row,
                kOnTiles ? job.input_padding : 0);
    if (first == 0) walk.fill_stages(early_stages_of(wave::reread(job), wave::afresh(wave_index)), job.depth);
    multiply_batch<kOnTiles>(wave::reread(job), walk, first, wave::block_uniform(batch.end));
  }
}

}  // namespace

void launch_matvecs(Context& context, int rows, std::span<const Matvec> products, Start start,
                    const ops::Route& route) {
  const bool is_alone = rows == 1 && products[0].picks.tiles == nullptr && !products[0].picks.are_few;
  MatvecJobs jobs{.route = route, .rows = rows, .is_alone = is_alone, .runs_beside = start == Start::kBeside};
  Launch shape = plan_matvecs(context, products, jobs);
  shape.is_aside = start == Start::kAside;
  auto* kernel = is_alone ? multiply_row : multiply_rows<false>;
  if constexpr (!wave::kIsAmd) {
    if (jobs.is_on_tiles) kernel = multiply_rows<!wave::kIsAmd>;
  }
  context.stream.launch(kernel, shape, jobs);
}

}  // namespace varve::gpu::VARVE_TARGET
