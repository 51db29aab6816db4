// The ops that are matrix products: linear, and the feed-forward block.
#include <algorithm>

#include "ops/reference/backend.h"
#include "ops/reference/vector_math.h"

namespace varve::ops {

using namespace reference;

namespace {

Vector feed_forward(const FeedForward& network, std::span<const float> inputs) {
  const Vector gate = multiply(network.gate, inputs);
  Vector hidden = multiply(network.up, inputs);
  for (std::size_t i = 0; i < hidden.size(); ++i) hidden[i] *= silu(gate[i]);
  return multiply(network.down, hidden);
}

}  // namespace

void ReferenceBackend::run(const Step& step, const Linear& op) {
  for (const auto& [weights, output] : op.projections) {
    std::ranges::copy(multiply(weights, row_of(op.input, 0, step.size * weights.columns)), output);
  }
}

void ReferenceBackend::run(const Step& step, const Route& op) {
  const int used = op.routing.used;
  for (int t = 0; t < step.size; ++t) {
    const auto logits = row_of(op.logits, t, op.experts);
    const auto ids = row_of(op.routing.ids, t, used);
    const auto weights = row_of(op.routing.weights, t, used);
    std::ranges::copy(largest(logits, used), ids.begin());
    for (int i = 0; i < used; ++i) weights[i] = logits[ids[i]];
    softmax(weights);
  }
}

void ReferenceBackend::run(const Step& step, const Experts& op) {
  const int width = (op.shared.present() ? op.shared : op.routed).down.rows;
  const int used = op.routing.used;
  std::ranges::fill(row_of(op.output, 0, step.size * width), 0.0F);

  // An expert takes all its rows at once, since decoding its weights costs more than a product.
  for (int expert = 0; op.routed.present() && expert < op.routed.gate.count; ++expert) {
    std::vector<int> picks;
    Vector inputs;
    for (int pick = 0; pick < step.size * used; ++pick) {
      if (op.routing.ids[pick] != expert) continue;
      picks.push_back(pick);
      std::ranges::copy(row_of(op.input, pick / used, width), std::back_inserter(inputs));
    }
    if (picks.empty()) continue;
    const Vector outputs = feed_forward(op.routed[expert], inputs);
    for (int i = 0; i < std::ssize(picks); ++i) {
      add_scaled(row_of(op.output, picks[i] / used, width), op.routing.weights[picks[i]],
                 row_of(outputs.data(), i, width));
    }
  }

  if (!op.shared.present()) return;
  const Vector outputs = feed_forward(op.shared, row_of(op.input, 0, step.size * width));
  for (int t = 0; t < step.size; ++t) {
    const float weight = op.shared_logit != nullptr ? sigmoid(op.shared_logit[t]) : 1;
    add_scaled(row_of(op.output, t, width), weight, row_of(outputs.data(), t, width));
  }
}

}  // namespace varve::ops
