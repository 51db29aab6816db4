// A few hundred rows of floats times decode rows: the router.
//
// Bound by latency. A block takes four weight rows and a thread eight of their columns, which it has in
// registers before the inputs arrive.
#include "backends/gpu/kernels/matmul/narrow.h"

#include <algorithm>

#include "backends/gpu/kernels/matmul/octet.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kMostThreads = 320;
constexpr int kMostWaves = kMostThreads / wave::kLanes;
constexpr int kMostRows = 1024;
constexpr int kBlockRows = 4;

struct Arguments {
  ops::Projection projections[3];
  int first_blocks[3];
  const float* input;
  int rows;
};

/// The grid is [weight rows, kBatch input rows].
template <int kBatch>
VARVE_KERNEL(kMostThreads, 2)
void multiply_narrow(VARVE_ARGUMENT(Arguments) argument) {
  constexpr int kSums = kBatch * kBlockRows;
  const Arguments& arguments = wave::in_place(argument);
  const int index = (wave::block_x() >= arguments.first_blocks[1] ? 1 : 0) +
                    (wave::block_x() >= arguments.first_blocks[2] ? 1 : 0);
  const auto& [matrix, output] = arguments.projections[index];
  const int first_row = (wave::block_x() - arguments.first_blocks[index]) * kBlockRows;
  const int column = std::min(wave::thread() * kOctetValues, matrix.columns - kOctetValues);
  Octet weights[kBlockRows];
  VARVE_UNROLL
  for (int i = 0; i < kBlockRows; ++i)
    weights[i] = load_floats(matrix, std::min(first_row + i, matrix.rows - 1), column);
  wave::await_inputs();

  float sums[kSums];
  VARVE_UNROLL
  for (int row = 0; row < kBatch; ++row) {
    const Octet x =
        Octet::load(arguments.input +
                    std::min(wave::block_y() * kBatch + row, arguments.rows - 1) * matrix.columns + column);
    VARVE_UNROLL
    for (int i = 0; i < kBlockRows; ++i)
      sums[row * kBlockRows + i] = column == wave::thread() * kOctetValues ? weights[i].add_dot(x, 0) : 0;
  }
  // Whatever the batch, lanes are added in the order of their distance: 16, 8, 4, 2, 1.
  VARVE_UNROLL
  for (int mask = wave::kLanes / 2; mask >= kSums; mask /= 2) {
    VARVE_UNROLL
    for (float& sum : sums) sum += wave::shuffle_xor(sum, mask);
  }
  scatter_sums<kSums>(sums);
  auto* wave_sums = wave::shared<float>();
  if (wave::lane() < kSums) wave_sums[wave::index() * kSums + wave::lane()] = sums[0];
  wave::sync_block();

  const int row = wave::block_y() * kBatch + wave::thread() / kBlockRows;
  const int weight_row = first_row + wave::thread() % kBlockRows;
  if (wave::thread() >= kSums || row >= arguments.rows || weight_row >= matrix.rows) return;
  float total = 0;
  VARVE_UNROLL
  for (int i = 0; i < kMostWaves; ++i)
    total += i * wave::kLanes < wave::threads() ? wave_sums[i * kSums + wave::thread()] : 0;
  output[row * matrix.rows + weight_row] = total;
}

}  // namespace

bool are_narrow(std::span<const ops::Projection> projections) {
  return projections.size() <= std::size(Arguments{}.projections) &&
         std::ranges::all_of(projections, [](const ops::Projection& projection) {
           const ops::Matrix& matrix = projection.weights;
           return (matrix.type == quant::Type::F32 || matrix.type == quant::Type::BF16) &&
                  matrix.rows <= kMostRows && matrix.columns <= kMostThreads * kOctetValues;
         });
}

void launch_narrow(Context& context, int rows, const float* input,
                   std::span<const ops::Projection> projections) {
  Arguments arguments{.input = input, .rows = rows};
  std::ranges::copy(projections, arguments.projections);
  int blocks = 0;
  for (int i = 0; const ops::Projection& projection : arguments.projections) {
    arguments.first_blocks[i++] = blocks;
    blocks += ceil_div(projection.weights.rows, kBlockRows);
  }
  const int batch = rows == 1 ? 1 : 4;
  const int threads = round_up(projections[0].weights.columns / kOctetValues, wave::kLanes);
  context.stream.launch(batch == 1 ? multiply_narrow<1> : multiply_narrow<4>,
                        {{blocks, ceil_div(rows, batch)},
                         threads,
                         kMostWaves * batch * kBlockRows * static_cast<int>(sizeof(float))},
                        arguments);
}

}  // namespace varve::gpu::VARVE_TARGET
