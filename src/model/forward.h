#pragma once

#include <initializer_list>

#include "model/memory/activations.h"
#include "model/memory/state.h"
#include "model/profile/phase_clock.h"
#include "model/weights/weights.h"
#include "ops/backend.h"

namespace varve::model {

/// Runs the Experts op for a model whose routed experts the back end does not hold. The op's routed matrices
/// point into the model's file.
class ExpertSource {
 public:
  ExpertSource() = default;
  ExpertSource(const ExpertSource&) = delete;
  ExpertSource& operator=(const ExpertSource&) = delete;
  virtual ~ExpertSource() = default;

  /// Tells apart the ways in which the source would now run a decode step, each of which needs its own graph.
  [[nodiscard]] virtual std::uint8_t graph_variant(int /*rows*/) const { return 0; }
  /// Returns whether the layer's decode rows should come with Experts::next_ids, to prefetch from.
  [[nodiscard]] virtual bool wants_prefetch(int /*layer*/) const { return false; }
  /// In a decode step, this call may be captured in a graph and not made again.
  virtual void run(const ops::Step& step, int layer, const ops::Experts& op) = 0;
};

/// Runs the products of a dense model's layers, of whose matrices the back end holds only some. The others
/// point into the model's file. It waits for the device, so its work cannot be captured in a graph.
class DenseSource {
 public:
  DenseSource() = default;
  DenseSource(const DenseSource&) = delete;
  DenseSource& operator=(const DenseSource&) = delete;
  virtual ~DenseSource() = default;

  /// Returns whether the matrix is one that the back end does not hold.
  [[nodiscard]] virtual bool holds(const ops::Matrix& matrix) const = 0;
  virtual void run(const ops::Step& step, const ops::Linear& op) = 0;
  virtual void run(const ops::Step& step, const ops::Experts& op) = 0;
};

/// The forward pass over one step, on any back end. It only calls ops, so a GPU can capture it in a graph.
/// docs/model-math.md has the mathematics.
class Forward {
 public:
  /// The step's inputs are already in `activations`. `experts` and `dense` may be null.
  Forward(ops::Backend& backend, const ModelConfig& config, const Tensors& weights, const State& state,
          const Activations& activations, const ops::Step& step, const PhaseClock& clock,
          ExpertSource* experts, DenseSource* dense);

  /// Starts the residual from the embeddings in Activations::block_output, if the inputs lacked it.
  void fill_streams();
  /// Goes on where another Forward over the same step has stopped, after `blocks` blocks. A layer is two, and
  /// `run_mtp_attention` is one.
  void resume(int blocks);
  /// Call this for each layer, in order.
  void run_layer(int index);
  /// Ends a pipeline stage other than the last: downloads the next stage's Inputs to `host`.
  void download_stage_output(std::byte* host);
  /// Applies the norm before the head to the rows from `first_row` on. Call it after the last layer.
  void prepare_head_input(int first_row);
  /// Leaves the logits of `rows` rows at the start of Activations::logits.
  void run_head(int first_row, int rows);

  /// Saves the hidden states from `first_row` on, `ahead` positions later, for the MTP block's decode rows.
  /// Call it after `prepare_head_input`.
  void save_hidden_states(int first_row, int ahead = 0);
  /// Runs the MTP block on the first `rows` rows as far as its attention, which stores their keys and values.
  /// The next tokens' embeddings must be in Activations::block_output. Prefill rows take their hidden states
  /// from `prepare_head_input(0)`, and decode rows from `save_hidden_states`.
  void run_mtp_attention(int rows);
  /// Moves the last accepted row of each of the `runs` to the end of the step. Call it after
  /// `run_mtp_attention`, with Activations::drawn set.
  void accept_drafts(int runs);
  /// Runs the rest of the MTP block for the decode rows from `first_row` on. It leaves their logits for the
  /// first `vocabulary` tokens, and saves the hidden states for the next draft token. `experts` may be null.
  void run_mtp_head(int first_row, ExpertSource* experts, int vocabulary);

 private:
  /// Adds the pending output to the residual, and makes the next block's input from the rows `first_row` on.
  void pre_norm(const PreNormWeights& w, int first_row = 0);
  /// Leaves the first rows out of all that follows. Call it between two blocks.
  void skip_rows(int rows);
  void mix_ngrams(const NgramWeights& w);
  void delta_net(const DeltaNetWeights& w, const LayerState& state);
  void attention(const AttentionWeights& w, const LayerState& state);
  ops::Selection select_blocks(const IndexerWeights& w, const LayerState& state);
  void feed_forward(const FeedForwardWeights& w, const FeedForwardShape& shape, int layer);
  /// Returns Experts::next_ids.
  const std::int32_t* route(const FeedForwardWeights& w, const ops::Routing& routing, int layer);
  [[nodiscard]] ops::Matrix prefetch_router(const ops::Matrix& own_router, int layer) const;

  void linear(const float* input, std::initializer_list<ops::Projection> projections,
              Phase phase = Phase::kProjections) {
    multiply(phase, ops::Linear{input, projections});
  }

  template <class Op>
  void multiply(Phase phase, const Op& op) {
    dense_ != nullptr ? dense_->run(step_, op) : backend_.run(step_, op);
    clock_.end(phase);
  }

  template <class Op>
  void run(Phase phase, const ops::Step& step, const Op& op) {
    backend_.run(step, op);
    clock_.end(phase);
  }

  template <class T>
  static T* from_row(T* array, std::int64_t row, int width) {
    return array == nullptr ? nullptr : array + row * width;
  }

  /// The MTP block takes the residual streams if there are hyper-connections, and else the head's input.
  [[nodiscard]] float* hidden_states() const {
    return config_.has_hyper_connections() ? inputs_.residual : buffers_.block_input;
  }

  ops::Backend& backend_;
  const PhaseClock& clock_;
  ExpertSource* experts_;
  DenseSource* dense_;
  const ModelConfig& config_;
  const Tensors& weights_;
  const State& state_;
  const Activations& buffers_;
  Inputs inputs_;
  ops::Step step_;
  ops::Rotation rotation_;
  ops::PendingWrite pending_;  ///< The last block's output, which the next op on the residual adds to it.
  int norms_ = 0;  ///< The hyper-connections so far, which take turns at the two arrays of write weights.
};

}  // namespace varve::model
