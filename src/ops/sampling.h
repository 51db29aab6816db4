// The part of sampling that grows with the vocabulary. The host draws a token from the few logits that it
// leaves, so a whole row seldom has to leave the device.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace varve::ops {

struct TokenLogit {
  float logit = 0;
  std::int32_t token = 0;
};

/// Lists each row's `kCount` largest logits, the largest first. A tie goes to the lower token. A NaN counts
/// as minus infinity, and both zeros as +0. Past the end of a smaller vocabulary the list has token -1 at
/// minus infinity. Every back end gives the same bits.
struct TopLogits {
  static constexpr int kCount = 64;

  int vocabulary = 0;
  const float* logits = nullptr;  ///< [step.size, vocabulary]; its rows need no alignment.
  TokenLogit* top = nullptr;      ///< [step.size, kCount], perhaps in staging memory
};

/// The order of TopLogits.
VARVE_PORTABLE constexpr bool ranks_before(const TokenLogit& a, const TokenLogit& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

struct Penalties {
  float presence = 0;
  float frequency = 0;
  float repetition = 1;

  /// The reply holds the token `count` times. That is 0 for a token that only the prompt holds.
  [[nodiscard]] VARVE_PORTABLE float apply(float logit, int count) const {
    logit = logit > 0 ? logit / repetition : logit * repetition;
    return count > 0 ? logit - (presence + frequency * static_cast<float>(count)) : logit;
  }
};

/// Returns the `index`th output of the SplitMix64 generator that starts from `state`.
VARVE_PORTABLE constexpr std::uint64_t split_mix(std::uint64_t state, std::uint64_t index) {
  std::uint64_t x = state + (index + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

constexpr std::uint64_t noise_state(std::uint64_t seed, int position) {
  return split_mix(split_mix(seed, 0), position);
}

/// The result is uniform, and lies strictly between 0 and 1.
VARVE_PORTABLE constexpr double token_noise(std::uint64_t state, std::int32_t token) {
  return (static_cast<double>(split_mix(state, token) >> 12) + 0.5) * 0x1p-52;
}

}  // namespace varve::ops
