// The feed-forward block: routing, and a weighted sum of gated networks.
#pragma once

#include <cstdint>

#include "ops/matrix.h"

namespace varve::ops {

struct Offload;

struct Routing {
  static constexpr int kMaxExperts = 1024;
  static constexpr int kMaxUsed = 16;

  int used = 0;
  std::int32_t* ids = nullptr;  ///< [step.size, used]
  float* weights = nullptr;     ///< [step.size, used]
};

/// Picks each row's experts.
///
///   ids     = the `used` largest logits, best first; a tie goes to the lower id
///   weights = softmax of those logits
///
/// The ids are distinct and in range whatever the logits hold, NaN included. Of the step it reads the kind
/// and size.
struct Route {
  int experts = 0;
  const float* logits = nullptr;  ///< [step.size, experts]
  Routing routing;                ///< Written.
};

/// f(x) = down (silu(gate x) * (up x)), for one network or a stack of them.
struct FeedForward {
  Matrix gate;
  Matrix up;
  Matrix down;

  [[nodiscard]] bool present() const { return gate.present(); }
  [[nodiscard]] std::int64_t bytes() const { return gate.bytes() + up.bytes() + down.bytes(); }
  [[nodiscard]] FeedForward operator[](int expert) const { return {gate[expert], up[expert], down[expert]}; }
};

/// In a prefill on a GPU, an expert with at most this many rows is thinly used.
constexpr int kThinRows = 8;

/// output = sum_i(weights[i] routed[ids[i]](input)) + sigmoid(shared_logit) shared(input)
///
/// Either part may be absent. A dense model has the shared network alone, with no logit and a weight of 1.
///
/// For decode rows, the routed sum has the same bits on every fast back end: exact_expert.h gives its
/// arithmetic. A GPU gives a prefill's thinly used experts the same, so that the CPU can stand in for it. The
/// shared network, and all else in a prefill, may round as in Linear. It reads only the step's kind and size.
struct Experts {
  const float* input = nullptr;  ///< [step.size, width]
  FeedForward routed;
  Routing routing;
  FeedForward shared;
  const float* shared_logit = nullptr;  ///< [step.size]
  float* output = nullptr;              ///< [step.size, width]
  const Offload* offload =
      nullptr;  ///< Only for a back end with a copy stream. It changes no bit of the output.
  const std::int32_t* next_ids = nullptr;  ///< For `offload`: a prediction of the next layer's `routing.ids`.
};

}  // namespace varve::ops
