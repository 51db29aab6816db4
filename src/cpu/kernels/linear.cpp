// All of a Linear's projections are one job. A task is a slice of one matrix times one tile of inputs.
#include "cpu/kernels/ops.h"
#include "cpu/kernels/product.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

void run(Workspace& workspace, const ops::Step& step, const ops::Linear& op) {
  std::int64_t bytes = 0;
  int columns = 0;
  bool for_quantised = false;
  for (const auto& [weights, output] : op.projections) {
    bytes += weights.bytes();
    columns = std::max(columns, weights.columns);
    for_quantised |= is_quantised(weights);
  }
  if (bytes == 0) return;
  const Inputs inputs = prepare_inputs(workspace, op.input, step.size, columns, for_quantised);

  // Long tasks stream best, and short ones even out the threads at the end of the job.
  constexpr std::int64_t kFewestBytes = 16 << 10;
  constexpr std::int64_t kMostBytes = 1 << 20;
  const bool is_prompt = step.kind == ops::RowKind::kPrompt;
  const std::int64_t task_bytes =
      std::clamp(bytes / workspace.wanted_tasks(), kFewestBytes, is_prompt ? kMostBytes / 4 : kMostBytes);
  Split slices[ops::Linear::kMaxProjections];
  std::int64_t slice_count = 0;
  for (int i = 0; const auto& [weights, output] : op.projections) {
    const int unit = is_prompt ? kSliceRows : is_quantised(weights) ? kLanes : 1;
    slices[i] = Split::into(weights.rows, ceil_div(weights.bytes(), task_bytes), unit);
    slice_count += slices[i++].count();
  }

  workspace.pool().for_each(inputs.tiles.count() * slice_count, [&](std::int64_t task, int) {
    const std::int64_t tile = task / slice_count;
    std::int64_t slice = task % slice_count;
    int i = 0;
    while (slice >= slices[i].count()) slice -= slices[i++].count();
    const auto& [weights, output] = op.projections[i];
    const Range rows = slices[i][slice];
    multiply({step.kind, weights.slice(rows.first, rows.size), inputs[tile],
              row_at(output, inputs.tiles[tile].first, weights.rows) + rows.first, weights.rows});
  });
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
