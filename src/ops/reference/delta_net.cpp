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

void commit(float* state, const DraftLog& draft_log, int drafts) {
  const int width = draft_log.width;
  for (int draft = 0; draft < drafts; ++draft) {
    scale(row_of(state, 0, width * width), draft_log.decay(draft));
    for (int i = 0; i < width; ++i)
      add_scaled(row_of(state, i, width), draft_log.key(draft)[i], row_of(draft_log.update(draft), 0, width));
  }
}

}  // namespace

void ReferenceBackend::run(const Step& step, const DeltaNet& op) {
  const int width = op.head_dim;
  Vector drafted;  // The states that drafts work on.
  for (int t = 0, first_draft = 0; t < step.size; ++t) {
    const Row& row = step.rows[t];
    if (row.run > 0) first_draft = t + row.run - row.drafts;
    for (int head = 0; head < op.value_heads && row.uncommitted > 0; ++head)
      commit(op.state_of(row.sequence, head), op.draft_log_of(row.sequence, head), row.uncommitted);
    if (row.position == 0)
      std::fill(op.state_of(row.sequence, 0), op.state_of(row.sequence, op.value_heads), 0.0F);
    if (t == first_draft)
      drafted.assign(op.state_of(row.sequence, 0), op.state_of(row.sequence, op.value_heads));
    Vector qkv = convolve(op.history, row, row_of(op.qkv, t, op.channels()), op.conv, op.conv_kernel, 1);
    for (int head = 0; head < 2 * op.key_heads; ++head) {
      const auto x = row_of(qkv.data(), head, width);
      scale(x, 1 / std::sqrt(dot(x, x) + op.epsilon));
    }

    for (int head = 0; head < op.value_heads; ++head) {
      const int index = t * op.value_heads + head;
      const auto q = row_of(qkv.data(), head % op.key_heads, width);
      const auto k = row_of(qkv.data(), op.key_heads + head % op.key_heads, width);
      const auto update = row_of(qkv.data(), 2 * op.key_heads + head, width);
      const auto state =
          row_of(t < first_draft ? op.state_of(row.sequence, 0) : drafted.data(), head, width * width);

      const float decay = std::exp(op.decay_rate[head] * softplus(op.alpha[index] + op.alpha_bias[head]));
      scale(state, decay);
      add_scaled(update, -1, recall(state, k));
      scale(update, sigmoid(op.beta[index]));
      for (int i = 0; i < width; ++i) add_scaled(row_of(state.data(), i, width), k[i], update);
      if (t >= first_draft) {
        const DraftLog draft_log = op.draft_log_of(row.sequence, head);
        std::ranges::copy(k, draft_log.key(t - first_draft));
        std::ranges::copy(update, draft_log.update(t - first_draft));
        draft_log.decay(t - first_draft) = decay;
      }

      Vector read = recall(state, q);
      scale(read, 1 / std::sqrt(static_cast<float>(width)));
      std::ranges::transform(normalised(read, op.norm_weight, op.epsilon), row_of(op.z, index, width),
                             row_of(op.output, index, width).begin(), [&](float value, float z) {
                               return value * (op.gate == OutputGate::kSigmoid ? sigmoid(z) : silu(z));
                             });
    }
  }
}

void ReferenceBackend::run(const Step& step, const CommitDrafts& op) {
  for (int head = 0; head < op.heads; ++head) commit(op.state_of(head), op.draft_log_of(head), step.size);
}

}  // namespace varve::ops
