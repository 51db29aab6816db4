#include <algorithm>

#include "ops/reference/backend.h"
#include "ops/reference/convolution.h"

namespace varve::ops {

using namespace reference;

namespace {

void apply(const PendingWrite& write, float* residual, int rows, int hc_count, int width) {
  if (write.output == nullptr) return;
  for (int stream = 0; stream < rows * hc_count; ++stream) {
    add_scaled(row_of(residual, stream, width), hc_count == 1 ? 1 : write.weights[stream],
               row_of(write.output, stream / hc_count, width));
  }
}

/// Each stream of `x` normalised by itself, with its own norm weights.
Vector normalised_streams(std::span<const float> x, const float* norm_weight, int hc_count, int width,
                          float epsilon) {
  Vector result;
  for (int stream = 0; stream < std::ssize(x) / width; ++stream) {
    const float* stream_gain = row_of(norm_weight, stream % hc_count, width).data();
    std::ranges::copy(normalised(row_of(x.data(), stream, width), stream_gain, epsilon),
                      std::back_inserter(result));
  }
  return result;
}

}  // namespace

void HostBackend::run(const Step& step, const FillStreams& op) {
  for (int stream = 0; stream < step.size * op.hc_count; ++stream) {
    std::ranges::copy(row_of(op.embedding, stream / op.hc_count, op.width),
                      row_of(op.residual, stream, op.width).begin());
  }
}

void ReferenceBackend::run(const Step& step, const AddRmsNorm& op) {
  apply(op.write, op.residual, step.size, 1, op.width);
  const auto residual = row_of(op.residual, 0, step.size * op.width);
  std::ranges::copy(normalised_streams(residual, op.norm_weight, 1, op.width, op.epsilon), op.output);
}

void ReferenceBackend::run(const Step& step, const HyperConnection& op) {
  apply(op.write, op.residual, step.size, op.hc_count, op.width);
  const auto hc_count = static_cast<float>(op.hc_count);
  const auto residual = row_of(op.residual, 0, step.size * op.hc_count * op.width);
  const Vector normed = normalised_streams(residual, op.norm_weight, op.hc_count, op.width, op.epsilon);

  Vector low_rank = multiply(op.down, normed);
  for (float& value : low_rank) value = silu(value / hc_count);
  Vector gated = multiply(op.up, low_rank);
  for (std::size_t i = 0; i < gated.size(); ++i) gated[i] = sigmoid(gated[i]) * normed[i];

  std::ranges::fill(row_of(op.output, 0, step.size * op.width), 0.0F);
  for (int stream = 0; stream < step.size * op.hc_count; ++stream) {
    add_scaled(row_of(op.output, stream / op.hc_count, op.width), 1 / hc_count,
               row_of(gated.data(), stream, op.width));
  }

  if (!op.inject.present()) return;
  std::ranges::transform(multiply(op.inject, normed), op.write_weights,
                         [&](float value) { return 2 * sigmoid(value / hc_count); });
}

void ReferenceBackend::run(const Step& step, const MixNgrams& op) {
  apply(op.write, op.residual, step.size, op.hc_count, op.width);
  const int all = op.hc_count * op.width;
  for (int t = 0; t < step.size; ++t) {
    const auto residual = row_of(op.residual, t, all);
    const Vector key =
        normalised_streams(row_of(op.key, t, all), op.key_norm, op.hc_count, op.width, op.epsilon);
    const Vector query = normalised_streams(residual, op.query_norm, op.hc_count, op.width, op.epsilon);

    Vector gated(all);
    for (int stream = 0; stream < op.hc_count; ++stream) {
      const float match = dot(row_of(key.data(), stream, op.width), row_of(query.data(), stream, op.width)) /
                          std::sqrt(static_cast<float>(op.width));
      const float root = match == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(match), 1e-6F)), match);
      add_scaled(row_of(gated.data(), stream, op.width), sigmoid(root), row_of(op.value, t, op.width));
    }

    const Vector normed = normalised_streams(gated, op.conv_norm, op.hc_count, op.width, op.epsilon);
    add_scaled(gated, 1, convolve(op.history, step.rows[t], normed, op.conv, op.conv_kernel, op.dilation));
    add_scaled(residual, 1, gated);
  }
}

}  // namespace varve::ops
