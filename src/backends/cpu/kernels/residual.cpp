// The norms of the residual, and the n-gram mix. Work within a row is split by rows, and work along the rows
// (products, the convolution) by channels.
#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/ops.h"
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/vector_math.h"
#include "quant/dequantize.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

/// Brings one stream of one row up to date, and returns it.
float* written_stream(float* residual, const ops::PendingWrite& write, int row, int stream, int hc_count,
                      int width) {
  const int index = row * hc_count + stream;
  float* values = row_at(residual, index, width);
  if (write.output != nullptr) {
    add_scaled(values, hc_count == 1 ? 1 : write.weights[index], row_at(write.output, row, width), width);
  }
  return values;
}

/// Spares the inputs of a small matrix their rounding to int8.
ops::Matrix as_floats(Workspace& workspace, const ops::Matrix& matrix) {
  if (!is_quantised(matrix)) return matrix;
  const std::int64_t count = std::int64_t{matrix.rows} * matrix.columns;
  float* values = workspace.take(count);
  quant::dequantize(matrix.type, matrix.data, std::span(values, count));
  return {reinterpret_cast<const std::uint8_t*>(values), quant::Type::F32, matrix.rows, matrix.columns};
}

/// For a tile's rows and a slice of the width: output = sum_c(sigmoid(up_c low_rank) * normed_c) / streams.
void mix_streams(ops::RowKind kind, const ops::HyperConnection& op, const Tile& low_rank, int first_row,
                 Range slice, const float* normed, float* gates, bool continues) {
  const std::uint8_t* after = continues ? op.up.row(slice.end()) : nullptr;
  const Floats share = splat(1 / static_cast<float>(op.hc_count));
  for (int stream = 0; stream < op.hc_count; ++stream) {
    const int first = stream * op.width + slice.first;
    multiply({kind, op.up.slice(first, slice.size), low_rank, gates, slice.size,
              stream + 1 < op.hc_count ? op.up.row(first + op.width) : after});
    for (int t = 0; t < low_rank.rows; ++t) {
      const float* values = row_at(normed, first_row + t, op.up.rows) + first;
      float* output = row_at(op.output, first_row + t, op.width) + slice.first;
      for (int i = 0; i < slice.size; i += kLanes) {
        const Floats gated = sigmoid(load(row_at(gates, t, slice.size) + i)) * load(values + i);
        store(hn::MulAdd(gated, share, stream == 0 ? hn::Zero(kF32) : load(output + i)), output + i);
      }
    }
  }
}

/// Adds G to one stream of one row, and writes its part of U. `key` is scratch.
void gate_ngrams(const ops::MixNgrams& op, int row, int stream, float* key, float* convolved) {
  const int width = op.width;
  float* residual = written_stream(op.residual, op.write, row, stream, op.hc_count, width);
  float* query = convolved;
  normalise(row_at(op.key, row * op.hc_count + stream, width), row_at(op.key_norm, stream, width), op.epsilon,
            width, key);
  normalise(residual, row_at(op.query_norm, stream, width), op.epsilon, width, query);
  const float match = dot(key, query, width) / std::sqrt(static_cast<float>(width));
  const float root = match == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(match), 1e-6F)), match);

  scale(row_at(op.value, row, width), sigmoid(root), width, convolved);
  add_scaled(residual, 1, convolved, width);
  normalise(convolved, row_at(op.conv_norm, stream, width), op.epsilon, width, convolved);
}

}  // namespace

void run(Workspace& workspace, const ops::Step& step, const ops::AddRmsNorm& op) {
  workspace.for_each_row(step.size, [&](int row) {
    normalise(written_stream(op.residual, op.write, row, 0, 1, op.width), op.norm_weight, op.epsilon,
              op.width, row_at(op.output, row, op.width));
  });
}

void run(Workspace& workspace, const ops::Step& step, const ops::HyperConnection& op) {
  const int rank = op.down.rows;
  float* normed = workspace.take(std::int64_t{step.size} * op.hc_count * op.width);
  float* low_rank = workspace.take(std::int64_t{step.size} * rank);
  workspace.for_each_row(step.size, [&](int row) {
    for (int stream = 0; stream < op.hc_count; ++stream) {
      normalise(written_stream(op.residual, op.write, row, stream, op.hc_count, op.width),
                row_at(op.norm_weight, stream, op.width), op.epsilon, op.width,
                row_at(normed, row * op.hc_count + stream, op.width));
    }
  });

  const ops::Projection projections[] = {
      {op.down, low_rank},
      {is_quantised(op.down) ? op.inject : as_floats(workspace, op.inject), op.write_weights}};
  run(workspace, step, ops::Linear{normed, projections});
  const float share = 1 / static_cast<float>(op.hc_count);
  workspace.for_each_row(step.size, [&](int row) {
    float* values = row_at(low_rank, row, rank);
    for (int i = 0; i < rank; i += kLanes) store(silu(load(values + i) * splat(share)), values + i);
    for (int stream = 0; stream < op.inject.rows; ++stream) {
      float& weight = row_at(op.write_weights, row, op.hc_count)[stream];
      weight = 2 * sigmoid(weight * share);
    }
  });

  const Inputs inputs = prepare_inputs(workspace, low_rank, step.size, rank, is_quantised(op.up));
  const Split slices = Split::into(op.width, workspace.wanted_products(step.kind), slice_rows(step.kind));
  const auto gates = workspace.take_per_thread(std::int64_t{inputs.tiles[0].size} * slices.piece);
  workspace.run_products(step.kind, inputs.tiles.count() * slices.count(),
                         [&](std::int64_t task, int thread, StreamPlace place) {
                           const std::int64_t tile = task / slices.count();
                           mix_streams(step.kind, op, inputs[tile], inputs.tiles[tile].first,
                                       slices[task % slices.count()], normed, gates[thread], place.continues);
                         });
}

void run(Workspace& workspace, const ops::Step& step, const ops::MixNgrams& op) {
  const int all = op.hc_count * op.width;
  float* convolved = workspace.take(std::int64_t{step.size} * all);
  const Split slices = Split::into(all, workspace.wanted_tasks(), quant::kGroupValues);
  const auto scratch = workspace.take_per_thread(std::max(op.width, (op.conv_kernel + 1) * slices.piece));

  workspace.pool().for_each(std::int64_t{step.size} * op.hc_count, [&](std::int64_t task, int thread) {
    const auto index = static_cast<int>(task);
    gate_ngrams(op, index / op.hc_count, index % op.hc_count, scratch[thread],
                row_at(convolved, task, op.width));
  });

  workspace.pool().for_each(slices.count(), [&](std::int64_t task, int thread) {
    const Range slice = slices[task];
    float* sums = scratch[thread];
    const Convolution convolution{step,        convolved, op.history,       op.conv_kernel,
                                  op.dilation, slice,     sums + slice.size};
    convolution.load_weights(op.conv);
    for (int start = 0; start < step.size; start += step.rows[start].run) {
      for (int t = start; t < start + step.rows[start].run; ++t) {
        convolution.apply(start, t, sums);
        add_scaled(row_at(op.residual, t, all) + slice.first, 1, sums, slice.size);
      }
      convolution.remember(start);
    }
  });
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
