// Copies each row's embedding to all of its streams. Bound by memory: a block takes a row.
#include "backends/gpu/kernels/ops.h"
#include "backends/gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kFillThreads = 256;

VARVE_KERNEL(kFillThreads, 1) void fill_streams(ops::FillStreams op) {
  wave::await_inputs();
  const std::int64_t row = wave::block_x();
  for (int column = 4 * wave::thread(); column < op.width; column += 4 * kFillThreads) {
    const auto values = load_pack<4>(op.embedding + row * op.width + column);
    for (int stream = 0; stream < op.hc_count; ++stream)
      store_pack(op.residual + (row * op.hc_count + stream) * op.width + column, values);
  }
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::FillStreams& op) {
  context.stream.launch(fill_streams, {{step.size}, kFillThreads}, op);
}

}  // namespace varve::gpu::VARVE_TARGET
