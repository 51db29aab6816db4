#pragma once

#include <cstdint>

#include "ops/step.h"

namespace varve::ops {

enum class OutputGate : std::uint8_t { kSigmoid, kSilu };

/// The changes that a run's drafts would make to one head's state: S = decay S + key update^T for each.
struct DraftLog {
  float* values = nullptr;
  int width = 0;

  [[nodiscard]] static constexpr int size(int width) { return kMaxDecodeRun * (2 * width + 4); }
  [[nodiscard]] VARVE_PORTABLE float* key(int draft) const { return values + draft * (2 * width + 4); }
  [[nodiscard]] VARVE_PORTABLE float* update(int draft) const { return key(draft) + width; }
  [[nodiscard]] VARVE_PORTABLE float& decay(int draft) const { return update(draft)[width]; }
};

/// Gated DeltaNet, from the input projections to the input of the output projection.
///
///   q, k, v = silu(sum_j(conv[j] * qkv_{t - (conv_kernel - 1 - j)})),   qkv being zero before position 0
///   q = q / sqrt(q . q + epsilon) for each head, and k likewise
///
/// Value head h uses key head h mod key_heads, and a state S that is zero before position 0:
///
///   S        = exp(decay_rate softplus(alpha + alpha_bias)) S
///   S        = S + k (sigmoid(beta) (v - S^T k))^T
///   output_h = N(S^T q / sqrt(head_dim)) * norm_weight * gate(z)
///
/// Decode rows go one at a time. Prefills may take the chunked form, and round its products' inputs to 16
/// bits. Drafts leave the stored S alone: each notes its change in `draft_log`. A run first takes in the
/// Row::uncommitted drafts of the run before, as CommitDrafts would, which spares a pass over S.
struct DeltaNet {
  int key_heads = 0;
  int value_heads = 0;
  int head_dim = 0;
  int conv_kernel = 0;
  float epsilon = 0;
  OutputGate gate = OutputGate::kSigmoid;
  const float* qkv = nullptr;          ///< [step.size, channels()]: all q, all k, all v
  const float* z = nullptr;            ///< [step.size, value_heads, head_dim]
  const float* alpha = nullptr;        ///< [step.size, value_heads]
  const float* beta = nullptr;         ///< [step.size, value_heads]
  const float* conv = nullptr;         ///< [channels(), conv_kernel]
  const float* decay_rate = nullptr;   ///< [value_heads], negative
  const float* alpha_bias = nullptr;   ///< [value_heads]
  const float* norm_weight = nullptr;  ///< [head_dim]
  StateRing history;                   ///< Holds qkv, and is updated; reaches conv_kernel - 1 back.
  float* state = nullptr;              ///< [sequences, value_heads, key index, value index], updated
  float* output = nullptr;             ///< [step.size, value_heads, head_dim]
  float* draft_log = nullptr;          ///< [sequences, value_heads, DraftLog::size()], written for drafts
  std::int64_t slot_stride = 0;        ///< From one sequence's `state` and `draft_log` to the next one's.

  [[nodiscard]] VARVE_PORTABLE int channels() const { return (2 * key_heads + value_heads) * head_dim; }
  [[nodiscard]] VARVE_PORTABLE float* state_of(int sequence, int head) const {
    return state + sequence * slot_stride + std::int64_t{head} * head_dim * head_dim;
  }
  [[nodiscard]] VARVE_PORTABLE DraftLog draft_log_of(int sequence, int head) const {
    return {draft_log + sequence * slot_stride + std::int64_t{head} * DraftLog::size(head_dim), head_dim};
  }
};

/// Takes a sequence's first step.size drafts into its state, which gets the bits that they would have given
/// it as ordinary rows. The heads of all layers go at once.
struct CommitDrafts {
  int heads = 0;
  int head_dim = 0;
  float* state = nullptr;      ///< [heads, key index, value index], updated
  float* draft_log = nullptr;  ///< [heads, DraftLog::size()]

  [[nodiscard]] VARVE_PORTABLE float* state_of(int head) const {
    return state + std::int64_t{head} * head_dim * head_dim;
  }
  [[nodiscard]] VARVE_PORTABLE DraftLog draft_log_of(int head) const {
    return {draft_log + std::int64_t{head} * DraftLog::size(head_dim), head_dim};
  }
};

}  // namespace varve::ops
