#pragma once

#include <chrono>
#include <span>

#include "base/function_ref.h"
#include "ops/lookahead.h"
#include "varve/token.h"

namespace varve::engine {

/// One row of logits. The host has its largest, which are nearly always enough to sample from.
struct LogitRow {
  std::span<const ops::TokenLogit> top;  ///< As ops::TopLogits lists them, or empty.
  /// Brings the whole row to the host. The caller may change it.
  FunctionRef<std::span<float>()> download;
};

/// How the executor gets one request's tokens. Each token depends on those before it, through the penalties
/// and the grammar, so the rows of a step are sampled in order.
class TokenSampler {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  TokenSampler() = default;
  TokenSampler(const TokenSampler&) = delete;
  TokenSampler& operator=(const TokenSampler&) = delete;
  virtual ~TokenSampler() = default;

  /// Returns whether `sample` can run without waiting for a token mask.
  virtual bool wait_until_ready(Deadline deadline) = 0;
  /// Picks the reply's next token, which will lie at `position`.
  virtual Token sample(const LogitRow& logits, int position) = 0;
  /// Whether the step's remaining drafts must be dropped after the last token.
  [[nodiscard]] virtual bool ends_run() const = 0;

  /// Returns the token that `sample` would be likeliest to pick after `drafts`, were the model's top logits
  /// much like these.
  virtual Token draft(std::span<const ops::TokenLogit> top, int position, std::span<const Token> drafts) = 0;
  /// Returns how a device can draw what `sample` is likely to pick at `position`. `counts` is the reply's row
  /// of ops::DrawTokens::counts, which the sampler keeps up to date from now on.
  virtual ops::DrawRule draw_rule(int position, std::span<std::uint8_t> counts) = 0;
};

}  // namespace varve::engine
