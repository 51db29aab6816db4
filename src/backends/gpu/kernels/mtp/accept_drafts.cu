// Keeps each run's last accepted row. Bound by latency. A thread takes one column of one array through all
// runs, from the last to the first, so that no row is overwritten before it has moved.
#include <algorithm>

#include "backends/gpu/kernels/ops.h"
#include "backends/gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 256;

struct Arguments {
  ops::AcceptDrafts op;
  int rows;
};

VARVE_KERNEL(kThreads, 1) void accept_drafts(VARVE_ARGUMENT(Arguments) argument) {
  const Arguments& arguments = wave::in_place(argument);
  const ops::DrawnToken* drawn = arguments.op.drawn;
  const auto& [rows, words] = arguments.op.arrays[wave::block_y()];
  const int column = wave::block_x() * kThreads + wave::thread();
  wave::await_inputs();
  if (rows == nullptr || column >= words) return;

  std::uint32_t* values = static_cast<std::uint32_t*>(rows) + column;
  std::int64_t place = arguments.rows;
  std::int64_t kept = 0;
  for (int row = arguments.rows - 1; row >= 0; --row) {
    if (!drawn[row].accepts_next()) kept = row;
    if (row == 0 || drawn[row - 1].ends_run()) values[--place * words] = values[kept * words];
  }
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::AcceptDrafts& op) {
  const int words = std::ranges::max(op.arrays, {}, &ops::AcceptDrafts::Array::words).words;
  context.stream.launch(accept_drafts,
                        {{ceil_div(words, kThreads), ops::AcceptDrafts::kMostArrays}, kThreads},
                        {op, step.size});
}

}  // namespace varve::gpu::VARVE_TARGET
