// The norms of the residual: one stream, or hyper-connections around their two products.
//
// Bound by memory in prefill and by latency for decode rows, so a thread keeps its few values in
// registers and every load is in flight at once.
#include <array>
#include <optional>
#include <string>
#include <type_traits>

#include "backends/gpu/kernels/experts/output_sum.h"
#include "backends/gpu/kernels/hyper_connection/hyper_connection.h"
#include "backends/gpu/kernels/matmul/linear.h"
#include "backends/gpu/kernels/matmul/matmul.h"
#include "backends/gpu/kernels/matmul/scaled_row.h"
#include "backends/gpu/kernels/ops.h"
#include "varve/error.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kQuadsPerThread = 2;
/// A block that adds up the experts' outputs needs more registers for each thread.
constexpr int kMaxSummingThreads = 320;
constexpr int kSummedBatch = 4;
constexpr int kMixThreads = 128;

struct FloatRows {
  float* values;
  int pitch;

  static FloatRows in_scratch(Context& context, std::int64_t rows, int columns) {
    return {context.scratch<float>(rows * columns), columns};
  }
  VARVE_DEVICE void store(std::int64_t row, int quad, const Quad& x) const {
    store_pack(values + row * pitch + 4 * quad, x);
  }
};

template <class Rows>
struct Normalise {
  ops::AddRmsNorm op;
  int hc_count;
  Rows output;
  float* scales = nullptr;  ///< [rows, hc_count], if they are wanted
  OutputSum sum;            ///< The pending output, if it is still to be added up.
};

/// A block applies the pending write to one stream of one row, and normalises it. Each stream is a span of
/// RoundedRows. With `kSums`, the block first adds up the experts' outputs, and writes their sum too.
template <class Rows, bool kSums>
VARVE_KERNEL(kSums ? kMaxSummingThreads : kMaxThreads, 1)
void normalise(Normalise<Rows> arguments) {
  const ops::AddRmsNorm& op = arguments.op;
  const int row = wave::block_x() / arguments.hc_count;
  const int stream = wave::block_x() % arguments.hc_count;
  const std::int64_t start = std::int64_t{wave::block_x()} * op.width;
  const auto column = [](int i) { return 4 * (wave::thread() + i * wave::threads()); };

  Quad norm_weights[kQuadsPerThread] = {};
  VARVE_UNROLL
  for (int i = 0; i < kQuadsPerThread; ++i) {
    if (column(i) < op.width) norm_weights[i] = load_pack<4>(op.norm_weight + stream * op.width + column(i));
  }
  wave::await_inputs();

  const bool pending = op.write.output != nullptr;
  const float weight = pending && arguments.hc_count > 1 ? op.write.weights[wave::block_x()] : 1;
  Quad values[kQuadsPerThread] = {};
  Quad written[kQuadsPerThread] = {};
  VARVE_UNROLL
  for (int i = 0; i < kQuadsPerThread; ++i) {
    if (column(i) >= op.width) continue;
    values[i] = load_pack<4>(op.residual + start + column(i));
    if (pending && !kSums)
      written[i] = load_pack<4>(op.write.output + std::int64_t{row} * op.width + column(i));
  }
  if constexpr (kSums) {
    Quad sums[kQuadsPerThread];
    arguments.sum.template add_up<kSummedBatch>(row, column, sums);
    VARVE_UNROLL
    for (int i = 0; i < kQuadsPerThread; ++i) {
      if (column(i) >= op.width) continue;
      written[i] = sums[i];
      store_pack(arguments.sum.output + start + column(i), sums[i]);
    }
  }
  float squares = 0;
  VARVE_UNROLL
  for (int i = 0; i < kQuadsPerThread; ++i) {
    VARVE_UNROLL
    for (int j = 0; j < 4; ++j) {
      values[i][j] = fmaf(weight, written[i][j], values[i][j]);
      squares = fmaf(values[i][j], values[i][j], squares);
    }
    if (pending && column(i) < op.width) store_pack(op.residual + start + column(i), values[i]);
  }

  const float scale = wave::fast_rsqrt(
      wave::block_sum(squares, wave::shared<float>()) / static_cast<float>(op.width) + op.epsilon);
  if (arguments.scales != nullptr && wave::thread() == 0) arguments.scales[wave::block_x()] = scale;
  VARVE_UNROLL
  for (int i = 0; i < kQuadsPerThread; ++i) {
    VARVE_UNROLL
    for (int j = 0; j < 4; ++j) values[i][j] *= scale * norm_weights[i][j];
  }
  if constexpr (std::is_same_v<Rows, RoundedRows>) {
    float peak = 0;
    VARVE_UNROLL
    for (const Quad& x : values) peak = peak_with(peak, x);
    const float f16_scale = ops::f16_scale(wave::block_peak(peak, wave::shared<float>() + wave::kLanes));
    if (wave::thread() == 0) arguments.output.scales[wave::block_x()] = f16_scale;
    VARVE_UNROLL
    for (Quad& x : values) x = times(x, ops::inverse_scale(f16_scale));
  }
  VARVE_UNROLL
  for (int i = 0; i < kQuadsPerThread; ++i) {
    if (column(i) < op.width) arguments.output.store(row, (stream * op.width + column(i)) / 4, values[i]);
  }
}

template <class Rows, bool kSums = false>
void launch_normalise(Context& context, int rows, const Normalise<Rows>& arguments) {
  const int threads = round_up(ceil_div(arguments.op.width, 4 * kQuadsPerThread), wave::kLanes);
  if (threads > kMaxThreads) {
    throw Error("a model of width " + std::to_string(arguments.op.width) + " is too wide for the GPU kernels",
                "use --device cpu");
  }
  context.stream.launch(normalise<Rows, kSums>,
                        {{rows * arguments.hc_count}, threads, 2 * wave::kLanes * sizeof(float)}, arguments);
}

struct Mix {
  int hc_count;
  int width;
  const float* normed;
  const float* gates;
  const float* injected;  ///< Null before the head.
  float* output;
  float* write_weights;
};

VARVE_KERNEL(kMixThreads, 1) void mix_streams(Mix mix) {
  wave::await_inputs();
  const std::int64_t row = wave::block_x();
  const int quad = wave::block_y() * kMixThreads + wave::thread();
  if (4 * quad >= mix.width) return;
  const float share = 1 / static_cast<float>(mix.hc_count);
  const bool injects = mix.injected != nullptr && quad < mix.hc_count;
  const float injected = injects ? mix.injected[row * mix.hc_count + quad] : 0;

  Quad sum = {};
  VARVE_UNROLL_BY(4)
  for (int stream = 0; stream < mix.hc_count; ++stream) {
    const std::int64_t at = (row * mix.hc_count + stream) * mix.width + 4 * quad;
    const Quad gates = load_pack<4>(mix.gates + at);
    const Quad normed = load_pack<4>(mix.normed + at);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) sum[i] = fmaf(share * wave::sigmoid(gates[i]), normed[i], sum[i]);
  }
  store_pack(mix.output + row * mix.width + 4 * quad, sum);
  if (injects) mix.write_weights[row * mix.hc_count + quad] = 2 * wave::sigmoid(injected * share);
}

/// The products with `down` and `inject`.
std::array<ops::Projection, 2> lowering(Context& context, std::int64_t rows, const ops::HyperConnection& op) {
  return {{{op.down, context.scratch<float>(rows * op.down.rows)},
           {op.inject, op.inject.present() ? context.scratch<float>(rows * op.hc_count) : nullptr}}};
}

ops::AddRmsNorm norm_of(const ops::HyperConnection& op) {
  return {op.width, op.epsilon, op.residual, op.write, op.norm_weight};
}

void mix_unfused(Context& context, const ops::Step& step, const ops::HyperConnection& op) {
  const auto normed = FloatRows::in_scratch(context, step.size, op.up.rows);
  const ops::Projection up[] = {{op.up, context.scratch<float>(std::int64_t{step.size} * op.up.rows)}};
  const auto down = lowering(context, step.size, op);
  launch_normalise<FloatRows>(context, step.size, {norm_of(op), op.hc_count, normed});
  project(context, step, {normed.values}, down);
  project(
      context, step,
      {.values = down[0].output, .kind = Input::Kind::kSilu, .scale = 1 / static_cast<float>(op.hc_count)},
      up);
  context.stream.launch(
      mix_streams, {{step.size, ceil_div(op.width, 4 * kMixThreads)}, kMixThreads},
      {op.hc_count, op.width, normed.values, up[0].output, down[1].output, op.output, op.write_weights});
}

/// Where the product is cut into parts, none lies in two streams, so the norm can round each stream by
/// itself.
RoundedRows round_normed(Context& context, int rows, const ops::HyperConnection& op, int parts,
                         float* scales) {
  if (parts > 1) {
    const auto normed = RoundedRows::in_scratch(context, rows, op.up.rows, op.hc_count);
    launch_normalise<RoundedRows>(context, rows, {norm_of(op), op.hc_count, normed, scales});
    return normed;
  }
  const auto normed = FloatRows::in_scratch(context, rows, op.up.rows);
  launch_normalise<FloatRows>(context, rows, {norm_of(op), op.hc_count, normed, scales});
  return round_input(context, {normed.values}, rows, op.up.rows);
}

/// Takes over the experts' sum, if the op before has deferred it and it is a lone row's pending output.
std::optional<OutputSum> take_sum(Context& context, const ops::Step& step, const ops::PendingWrite& write,
                                  int width) {
  return context.take_deferred<OutputSum>([&](const OutputSum& sum) {
    return step.size == 1 && sum.rows == 1 && sum.output == write.output && sum.width == width;
  });
}

}  // namespace

Lowered lower_streams(Context& context, const ops::Step& step, const ops::HyperConnection& op) {
  auto* scales = context.scratch<float>(std::int64_t{step.size} * op.hc_count);
  const int parts = op.width % (2 * Matmul::kPartGrain) == 0 ? 2 * op.hc_count : 1;
  const auto down = lowering(context, std::int64_t{parts} * step.size, op);
  launch_matmul(context, {.input = round_normed(context, step.size, op, parts, scales),
                          .rows = step.size,
                          .projections = down,
                          .keeps_halves = quant::is_float(op.down.type),
                          .parts = parts});
  return {scales, down[0].output, down[1].output, parts};
}

void launch(Context& context, const ops::Step& step, const ops::AddRmsNorm& op) {
  launch_normalise<FloatRows>(context, step.size, {op, 1, {op.output, op.width}});
}

bool launch_merged(Context& context, const ops::Step& step, const ops::AddRmsNorm& op) {
  if (op.width > 4 * kQuadsPerThread * kMaxSummingThreads) return false;
  const auto sum = take_sum(context, step, op.write, op.width);
  if (sum)
    launch_normalise<FloatRows, true>(context, step.size, {op, 1, {op.output, op.width}, nullptr, *sum});
  return sum.has_value();
}

bool launch_merged(Context& context, const ops::Step& step, const ops::HyperConnection& op) {
  if (step.kind != ops::RowKind::kDecode || !has_fused_mix(op)) return false;
  const auto sum = take_sum(context, step, op.write, op.width);
  if (sum) mix_fused(context, step.size, op, *sum);
  return sum.has_value();
}

void launch(Context& context, const ops::Step& step, const ops::HyperConnection& op) {
  if (step.kind == ops::RowKind::kDecode && has_fused_mix(op)) {
    mix_fused(context, step.size, op);
  } else if (step.kind == ops::RowKind::kDecode) {
    mix_unfused(context, step, op);
  } else {
    up_mix(context, activate(context, step.size, op, lower_streams(context, step, op)), op.output);
  }
}

}  // namespace varve::gpu::VARVE_TARGET
