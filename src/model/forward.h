#pragma once

#include <initializer_list>

#include "model/activations.h"
#include "model/phase_clock.h"
#include "model/state.h"
#include "model/weights.h"
#include "ops/backend.h"

namespace varve::model {

/// The forward pass over one step, on any back end. It only calls ops, so a GPU can record it.
class Forward {
 public:
  /// The step's inputs are already in `activations`.
  Forward(ops::Backend& backend, const Geometry& geometry, const Tensors& weights, const State& state,
          const Activations& activations, const ops::Step& step, const PhaseClock& clock);

  void run_layers();
  /// After the layers: readies the rows from `first_row` on for `run_head`.
  void read_for_head(int first_row);
  /// Leaves the logits of `rows` rows at the start of Activations::logits.
  void run_head(int first_row, int rows);

 private:
  void mix_ngrams(const NgramWeights& w);
  void read(const ReadWeights& w, int first_row = 0);
  void delta_net(const DeltaNetWeights& w, const LayerState& state);
  void attention(const AttentionWeights& w, const LayerState& state);
  ops::Selection select_blocks(const IndexerWeights& w, const LayerState& state);
  void feed_forward(const FeedForwardWeights& w);
  void linear(const float* input, std::initializer_list<ops::Projection> projections,
              Phase phase = Phase::kProjections);

  template <class Op>
  void run(Phase phase, const ops::Step& step, const Op& op);

  ops::Backend& backend_;
  const PhaseClock& clock_;
  const Geometry& g_;
  const Tensors& weights_;
  const State& state_;
  const Activations& a_;
  Inputs inputs_;
  ops::Step step_;
  ops::Rotation rotation_;
  ops::PendingWrite pending_;  ///< The last block's output, which the next read adds to the residual.
};

}  // namespace varve::model
