// Picks each row's experts, with a block for each row.
#include "backends/gpu/kernels/experts/route.h"

#include "backends/gpu/kernels/expert_picker.h"
#include "backends/gpu/kernels/ops.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

VARVE_KERNEL(ops::Routing::kMaxExperts, 1) void route(ops::Route op) {
  wave::start_next();
  wave::await_inputs();
  const LanePick pick = wave::shared<ExpertPicker>()->pick(op, wave::block_x());
  if (wave::index() == 0) pick.store(op.routing, wave::block_x());
}

}  // namespace

void RowRoutes::launch(Context& context) const {
  context.stream.launch(route, {{rows}, round_up(op.experts, wave::kLanes), sizeof(ExpertPicker)}, op);
}

void launch(Context& context, const ops::Step& step, const ops::Route& op) {
  context.defer(RowRoutes{step.size, op});
}

}  // namespace varve::gpu::VARVE_TARGET
