#include "engine/offload/ranking.h"

#include <algorithm>
#include <cmath>

namespace varve::engine {
namespace {

/// How many tokens each of the rates looks back.
constexpr std::array kHorizons{2.5, 64.0, 400.0, 4096.0};
/// The starting frequencies, uniform or saved, count as this many observed tokens.
constexpr double kUniformTokens = 32;
constexpr double kSavedTokens = 1024;
constexpr double kFitHorizon = 512;
/// Keeps the long run as the tie-breaker among experts that have not been used lately.
constexpr double kLeastLongWeight = 0.05;
/// Rates stop here, far above the slow subnormal numbers even when multiplied.
constexpr float kLeastRate = 1e-9F;

}  // namespace

Ranking::Ranking(const ExpertShape& shape) : scores_(shape.keys()), tokens_seen_(kUniformTokens) {
  rates_.fill(std::vector(shape.keys(), static_cast<float>(shape.used) / static_cast<float>(shape.experts)));
  score();
}

void Ranking::start_from(std::span<const float> frequencies) {
  rates_.fill({frequencies.begin(), frequencies.end()});
  tokens_seen_ = kSavedTokens;
  score();
}

bool Ranking::is_uniform() const { return tokens_seen_ == kUniformTokens; }

float Ranking::weight_of(int rate, int tokens) const {
  return static_cast<float>(
      std::max(1 - std::pow(1 - 1 / kHorizons[rate], tokens), tokens / (tokens_seen_ + tokens)));
}

float Ranking::gain_of_use() const {
  double gain = 0;
  for (int i = 0; i < kRates; ++i) gain += weights_[i] * weight_of(i, 1);
  return static_cast<float>(gain);
}

void Ranking::observe(std::span<const std::int32_t> keys) {
  fit(keys);
  for (int i = 0; i < kRates; ++i) {
    const float weight = weight_of(i, 1);
    for (float& rate : rates_[i]) rate = std::max(rate * (1 - weight), kLeastRate);
    for (const std::int32_t key : keys) rates_[i][key] += weight;
  }
  ++tokens_seen_;
  score();
}

void Ranking::observe_prefill(std::span<const std::int32_t> counts, int rows) {
  for (int i = 0; i < kRates; ++i) {
    const float weight = weight_of(i, rows);
    for (std::size_t key = 0; key < counts.size(); ++key) {
      rates_[i][key] +=
          weight * (static_cast<float>(counts[key]) / static_cast<float>(rows) - rates_[i][key]);
    }
  }
  tokens_seen_ += rows;
  score();
}

/// Adds a step to the normal equations, and moves the weights towards their best solution that is not
/// negative.
void Ranking::fit(std::span<const std::int32_t> keys) {
  constexpr double kKept = 1 - 1 / kFitHorizon;
  std::array<float, kRates * kRates> products{};
  for (std::size_t key = 0; key < scores_.size(); ++key) {
#pragma GCC unroll 16
    for (int n = 0; n < kRates * kRates; ++n)
      products[n] += rates_[n / kRates][key] * rates_[n % kRates][key];
  }
  for (int i = 0; i < kRates; ++i) {
    for (int j = 0; j < kRates; ++j)
      rate_products_[i][j] = kKept * rate_products_[i][j] + products[i * kRates + j];
    use_products_[i] *= kKept;
    for (const std::int32_t key : keys) use_products_[i] += rates_[i][key];
  }

  constexpr int kSweeps = 8;
  for (int n = 0; n < kSweeps * kRates; ++n) {
    const int i = n % kRates;
    double unexplained = use_products_[i];
    for (int j = 0; j < kRates; ++j) unexplained -= rate_products_[i][j] * weights_[j];
    weights_[i] =
        std::max(i + 1 == kRates ? kLeastLongWeight : 0, weights_[i] + unexplained / rate_products_[i][i]);
  }
}

void Ranking::score() {
  std::ranges::fill(scores_, 0.0F);
  for (int i = 0; i < kRates; ++i) {
    const auto weight = static_cast<float>(weights_[i]);
    for (std::size_t key = 0; key < scores_.size(); ++key) scores_[key] += weight * rates_[i][key];
  }
}

}  // namespace varve::engine
