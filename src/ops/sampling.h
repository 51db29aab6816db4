// The part of sampling that grows with the vocabulary. The host draws a token from the few logits that it
// leaves, so a whole row seldom has to leave the device.
#pragma once

#include <cstdint>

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
constexpr bool ranks_before(const TokenLogit& a, const TokenLogit& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

}  // namespace varve::ops
