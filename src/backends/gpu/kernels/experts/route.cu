// Picks each row's experts. A block takes a row, and a thread one logit.
#include "backends/gpu/kernels/matmul/row_router.h"
#include "backends/gpu/kernels/ops.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

VARVE_KERNEL(ops::Routing::kMaxExperts, 1) void route(ops::Route op) {
  RowRouter& router = *wave::shared<RowRouter>();
  router.clear(op.experts);
  wave::start_next();
  wave::await_inputs();
  const std::int64_t row = wave::block_x();
  const float logits[] = {wave::thread() < op.experts ? op.logits[row * op.experts + wave::thread()] : 0};
  router.route(op, row, logits);
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::Route& op) {
  context.stream.launch(route, {{step.size}, round_up(op.experts, wave::kLanes), sizeof(RowRouter)}, op);
}

}  // namespace varve::gpu::VARVE_TARGET
