#include "gpu/kernels/products/rounded_rows.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 256;

struct Arguments {
  Input input;
  int rows;
  int columns;
  RoundedRows output;
};

/// A wave takes this many quads of a row, so that short rows waste no threads.
constexpr int kBatch = 5;
constexpr int kWaveQuads = kBatch * wave::kLanes;

VARVE_KERNEL(kThreads, 4) void round_rows(Arguments arguments) {
  const auto& [input, rows, columns, output] = arguments;
  wave::await_inputs();
  const std::int64_t row = wave::block_x() * (kThreads / wave::kLanes) + wave::index();
  if (row >= rows) return;
  const int first = wave::block_y() * kWaveQuads + wave::lane();
  Quad x[kBatch] = {};
  VARVE_UNROLL
  for (int i = 0; i < kBatch; ++i) {
    const int quad = first + i * wave::kLanes;
    if (4 * quad < columns) x[i] = input.read(row * (columns / 4) + quad);
  }
  VARVE_UNROLL
  for (int i = 0; i < kBatch; ++i) {
    const int quad = first + i * wave::kLanes;
    if (4 * quad < output.pitch) output.store(row, quad, x[i]);
  }
}

}  // namespace

RoundedRows round_input(Context& context, const Input& input, int rows, int columns) {
  const RoundedRows output = RoundedRows::in_scratch(context, rows, columns);
  context.stream.launch(
      round_rows,
      {{ceil_div(rows, kThreads / wave::kLanes), ceil_div(output.pitch, 4 * kWaveQuads)}, kThreads},
      {input, rows, columns, output});
  return output;
}

}  // namespace varve::gpu::VARVE_TARGET
