// Adds up the experts' outputs. Bound by latency for decode rows and by memory in prefill, so a thread takes
// four columns and has all its loads in flight at once.
#include "backends/gpu/kernels/experts/output_sum.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 128;
constexpr int kBatch = 10;

VARVE_KERNEL(kThreads, 1) void sum_outputs(OutputSum sum) {
  const std::int64_t row = wave::block_x();
  const int column = 4 * (wave::block_y() * kThreads + wave::thread());
  wave::start_next();
  wave::await_inputs();
  Quad total[1];
  sum.add_up<kBatch>(row, [&](int /*quad*/) { return column; }, total);
  if (column < sum.width) store_pack(sum.output + row * sum.width + column, total[0]);
}

}  // namespace

void OutputSum::launch(Context& context) const {
  context.stream.launch(sum_outputs, {{rows, ceil_div(width, 4 * kThreads)}, kThreads}, *this);
}

}  // namespace varve::gpu::VARVE_TARGET
