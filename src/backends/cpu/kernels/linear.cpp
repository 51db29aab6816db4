// All of a Linear's projections are one job. A task is a slice of one matrix times one tile of inputs.
#include "backends/cpu/kernels/ops.h"
#include "backends/cpu/kernels/product.h"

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
  const bool is_prefill = step.kind == ops::RowKind::kPrefill;
  const std::int64_t most_bytes = is_prefill ? 256 << 10 : 128 << 10;
  const std::int64_t task_bytes =
      std::clamp(bytes / workspace.wanted_products(step.kind), kFewestBytes, most_bytes);
  Split slices[ops::Linear::kMaxProjections];
  std::int64_t slice_count = 0;
  for (int i = 0; const auto& [weights, output] : op.projections) {
    const int unit = is_prefill || is_quantised(weights) ? slice_rows(step.kind) : 1;
    slices[i] = Split::into(weights.rows, ceil_div(weights.bytes(), task_bytes), unit);
    slice_count += slices[i++].count();
  }

  const auto locate = [&](std::int64_t task) {
    std::int64_t slice = task % slice_count;
    int i = 0;
    while (slice >= slices[i].count()) slice -= slices[i++].count();
    return std::pair{&op.projections[i], slices[i][slice]};
  };
  const auto weights_of = [&](std::int64_t task) {
    const auto [projection, rows] = locate(task);
    return projection->weights.slice(rows.first, rows.size);
  };
  workspace.run_products(step.kind, inputs.tiles.count() * slice_count,
                         [&](std::int64_t task, int, StreamPlace place) {
                           const std::int64_t tile = task / slice_count;
                           const auto [projection, rows] = locate(task);
                           const auto& [weights, output] = *projection;
                           if (place.starts) start_stream(weights.slice(rows.first, rows.size));
                           multiply({step.kind, weights.slice(rows.first, rows.size), inputs[tile],
                                     row_at(output, inputs.tiles[tile].first, weights.rows) + rows.first,
                                     weights.rows, place.continues ? weights_of(task + 1).data : nullptr});
                         });
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
