#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/offload/layout.h"

namespace varve::engine {

/// Estimates each expert's chance of being used by the next token.
/// It keeps four moving averages of each expert's use: over the last few, dozens, hundreds and thousands of
/// tokens. A least-squares fit combines them to predict the next token's experts. So it ranks by recency
/// where a text keeps coming back to its experts, and by frequency where it does not.
class Ranking {
 public:
  explicit Ranking(const ExpertShape& shape);

  /// Takes the distinct keys that a decode step used.
  void observe(std::span<const std::int32_t> keys);
  /// Takes, for each key, how many of a prefill batch's `rows` rows used it.
  void observe_prefill(std::span<const std::int32_t> counts, int rows);

  [[nodiscard]] std::span<const float> scores() const { return scores_; }
  /// What one more use would add to a score.
  [[nodiscard]] float gain_of_use() const;

  /// The share of tokens that use each key, in the long run: what is worth keeping for the next start.
  [[nodiscard]] std::span<const float> frequencies() const { return rates_.back(); }
  /// Whether it has neither seen a token nor started from saved frequencies.
  [[nodiscard]] bool is_uniform() const;
  void start_from(std::span<const float> frequencies);

 private:
  static constexpr int kRates = 4;
  using PerRate = std::array<double, kRates>;

  /// The weight of `tokens` new tokens in a rate.
  [[nodiscard]] float weight_of(int rate, int tokens) const;
  void fit(std::span<const std::int32_t> keys);
  void score();

  std::array<std::vector<float>, kRates> rates_;
  std::vector<float> scores_;
  double tokens_seen_;
  PerRate weights_{0.4, 0.1, 0.3, 0.2};
  std::array<PerRate, kRates> rate_products_{};
  PerRate use_products_{};
};

}  // namespace varve::engine
