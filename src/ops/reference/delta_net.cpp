#include <algorithm>

#include "ops/reference/backend.h"
#include "ops/reference/convolution.h"

namespace varve::ops {

using namespace reference;

namespace {

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

void scale(std::span<float> x, float factor) {
  for (float& value : x) value *= factor;
}

/// S^T x
Vector recall(std::span<const float> state, std::span<const float> x) {
  const int width = static_cast<int>(x.size());
  Vector result(width);
  for (int i = 0; i < width; ++i) add_scaled(result, x[i], row_of(state.data(), i, width));
  return result;
}

}  // namespace

void ReferenceBackend::run(const Step& step, const DeltaNet& op) {
  const int width = op.head_width;
  for (int t = 0; t < step.size; ++t) {
    const Row& row = step.rows[t];
    Vector qkv = convolve(op.history, row, row_of(op.qkv, t, op.channels()), op.conv, op.taps, 1);
    for (int head = 0; head < 2 * op.key_heads; ++head) {
      const auto x = row_of(qkv.data(), head, width);
      scale(x, 1 / std::sqrt(dot(x, x) + op.epsilon));
    }

    for (int head = 0; head < op.value_heads; ++head) {
      const int index = t * op.value_heads + head;
      const auto q = row_of(qkv.data(), head % op.key_heads, width);
      const auto k = row_of(qkv.data(), op.key_heads + head % op.key_heads, width);
      const auto update = row_of(qkv.data(), 2 * op.key_heads + head, width);
      const auto state = row_of(op.state, row.sequence * op.value_heads + head, width * width);
      if (row.position == 0) std::ranges::fill(state, 0.0F);

      scale(state, std::exp(op.decay_rate[head] * softplus(op.alpha[index] + op.alpha_bias[head])));
      add_scaled(update, -1, recall(state, k));
      scale(update, sigmoid(op.beta[index]));
      for (int i = 0; i < width; ++i) add_scaled(row_of(state.data(), i, width), k[i], update);

      Vector read = recall(state, q);
      scale(read, 1 / std::sqrt(static_cast<float>(width)));
      std::ranges::transform(normalised(read, op.gain, op.epsilon), row_of(op.z, index, width),
                             row_of(op.output, index, width).begin(), [&](float value, float z) {
                               return value * (op.gate == OutputGate::kSigmoid ? sigmoid(z) : silu(z));
                             });
    }
  }
}

}  // namespace varve::ops
