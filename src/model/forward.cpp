// The model, written once against the ops. With R for the residual, a layer is
//
//   x = pre_norm(R);  R += delta_net(x) or attention(x)
//   x = pre_norm(R);  R += feed_forward(x)
//
// and the logits are head(pre_norm(R)). x is Activations::block_input. A block leaves its result in
// Activations::block_output, and the next pre_norm adds that to R, which saves a pass over memory.
#include "model/forward.h"

#include <utility>

namespace varve::model {

Forward::Forward(ops::Backend& backend, const ModelConfig& config, const Tensors& weights, const State& state,
                 const Activations& activations, const ops::Step& step, const PhaseClock& clock,
                 ExpertSource* experts, DenseSource* dense)
    : backend_(backend),
      clock_(clock),
      experts_(experts),
      dense_(dense),
      config_(config),
      weights_(weights),
      state_(state),
      buffers_(activations),
      inputs_(config, step.size, activations.inputs),
      step_{.kind = step.kind,
            .size = step.size,
            .rows = inputs_.rows,
            .first = step.first,
            .is_one_run = step.is_one_run},
      rotation_{.pairs = config.rope.pairs, .table = inputs_.rotation},
      pending_{inputs_.pending_output, inputs_.pending_weights} {}

void Forward::fill_streams() {
  backend_.run(step_, ops::FillStreams{config_.hc_count, config_.hidden_size, buffers_.block_output,
                                       inputs_.residual});
}

void Forward::resume(int blocks) {
  norms_ = blocks;
  pending_ = {buffers_.block_output,
              config_.has_hyper_connections() ? buffers_.write_weights[(blocks - 1) % 2] : nullptr};
}

void Forward::run_layer(int index) {
  const LayerWeights& layer = weights_.layers[index];
  if (index == 0) clock_.end(Phase::kHost);
  if (index == config_.ngrams.layer) mix_ngrams(weights_.ngrams);

  pre_norm(layer.mixer_norm);
  if (config_.layers[index] == LayerKind::kDeltaNet) {
    delta_net(layer.delta_net, state_.layer(index));
  } else {
    attention(layer.attention, state_.layer(index));
  }

  pre_norm(layer.feed_forward_norm);
  feed_forward(layer.feed_forward, config_.feed_forward, index);
}

void Forward::prepare_head_input(int first_row) {
  // Ops need aligned arrays, and only every fourth row of the hyper-connections' weights is sure to be.
  pre_norm(weights_.head_norm, first_row - first_row % 4);
}

void Forward::run_head(int first_row, int rows) {
  const ops::Projection head{weights_.head, buffers_.logits};
  run(Phase::kHead, {.kind = step_.kind, .size = rows},
      ops::Linear{from_row(buffers_.block_input, first_row, config_.hidden_size), {&head, 1}});
}

/// With one residual stream this is an RMS norm. With hyper-connections it is a gated mean of the normalised
/// streams, which also gives the weights with which the block's output is added to each stream.
void Forward::pre_norm(const PreNormWeights& w, int first_row) {
  const ops::Step rows{.kind = step_.kind, .size = step_.size - first_row};
  float* const residual = from_row(inputs_.residual, first_row, config_.residual_width());
  float* const output = from_row(buffers_.block_input, first_row, config_.hidden_size);
  const ops::PendingWrite write{from_row(pending_.output, first_row, config_.hidden_size),
                                from_row(pending_.weights, first_row, config_.hc_count)};
  if (!config_.has_hyper_connections()) {
    run(Phase::kResidual, rows,
        ops::AddRmsNorm{.width = config_.hidden_size,
                        .epsilon = config_.epsilon,
                        .residual = residual,
                        .write = write,
                        .norm_weight = w.norm_weight,
                        .output = output});
    pending_ = {.output = buffers_.block_output};
    return;
  }
  float* const write_weights = buffers_.write_weights[norms_++ % 2];
  run(Phase::kResidual, rows,
      ops::HyperConnection{.hc_count = config_.hc_count,
                           .width = config_.hidden_size,
                           .epsilon = config_.epsilon,
                           .residual = residual,
                           .write = write,
                           .norm_weight = w.norm_weight,
                           .down = w.down,
                           .up = w.up,
                           .inject = w.inject,
                           .output = output,
                           .write_weights = from_row(write_weights, first_row, config_.hc_count)});
  pending_ = {.output = buffers_.block_output, .weights = write_weights};
}

/// Adds the token's hashed n-gram embedding (PLE) to each stream, through a gate and a dilated convolution.
void Forward::mix_ngrams(const NgramWeights& w) {
  const auto& a = buffers_.ngrams;
  linear(inputs_.ngram_rows, {{w.key, a.key}, {w.value, a.value}}, Phase::kNgrams);
  run(Phase::kNgrams, step_,
      ops::MixNgrams{.hc_count = config_.hc_count,
                     .width = config_.hidden_size,
                     .conv_kernel = config_.ngrams.conv_kernel,
                     .dilation = config_.ngrams.order,
                     .epsilon = config_.epsilon,
                     .residual = inputs_.residual,
                     .write = std::exchange(pending_, {}),
                     .key = a.key,
                     .value = a.value,
                     .key_norm = w.key_norm,
                     .query_norm = w.query_norm,
                     .conv_norm = w.conv_norm,
                     .conv = w.conv,
                     .history = state_.ngram_history()});
}

/// The gated delta net is a linear attention, whose recurrent state has a fixed size.
void Forward::delta_net(const DeltaNetWeights& w, const LayerState& state) {
  const auto& a = buffers_.delta_net;
  linear(buffers_.block_input, {{w.qkv, a.qkv}, {w.z, a.z}, {w.beta, a.beta}, {w.alpha, a.alpha}});
  run(Phase::kDeltaNet, step_,
      ops::DeltaNet{.key_heads = config_.delta_net.key_heads,
                    .value_heads = config_.delta_net.value_heads,
                    .head_dim = config_.delta_net.head_dim,
                    .conv_kernel = config_.delta_net.conv_kernel,
                    .epsilon = config_.epsilon,
                    .gate = config_.delta_net.output_gate,
                    .qkv = a.qkv,
                    .z = a.z,
                    .alpha = a.alpha,
                    .beta = a.beta,
                    .conv = w.conv,
                    .decay_rate = w.decay_rate,
                    .alpha_bias = w.alpha_bias,
                    .norm_weight = w.norm_weight,
                    .history = state.conv_history,
                    .state = state.delta_net,
                    .output = a.heads,
                    .draft_log = state.draft_log,
                    .slot_stride = state_.slot_floats()});
  linear(a.heads, {{w.output, buffers_.block_output}});
}

/// Gated attention reads the whole KV cache, or in a sparse layer the blocks that the indexer selects.
void Forward::attention(const AttentionWeights& w, const LayerState& state) {
  const auto& a = buffers_.attention;
  ops::Selection selection;
  if (w.indexer.key.present()) {
    linear(buffers_.block_input, {{w.query_gate, a.query_gate},
                                  {w.key, a.key},
                                  {w.value, a.value},
                                  {w.indexer.query, a.indexer_query},
                                  {w.indexer.key, a.indexer_key}});
    selection = select_blocks(w.indexer, state);
  } else {
    linear(buffers_.block_input, {{w.query_gate, a.query_gate}, {w.key, a.key}, {w.value, a.value}});
  }
  run(Phase::kAttention, step_,
      ops::Attend{.heads = config_.attention.heads,
                  .epsilon = config_.epsilon,
                  .rotation = rotation_,
                  .query_gate = a.query_gate,
                  .key = a.key,
                  .value = a.value,
                  .query_norm = w.query_norm,
                  .key_norm = w.key_norm,
                  .cache = state.kv,
                  .selection = selection,
                  .output = a.heads});
  linear(a.heads, {{w.output, buffers_.block_output}});
}

ops::Selection Forward::select_blocks(const IndexerWeights& w, const LayerState& state) {
  const auto& a = buffers_.attention;
  run(Phase::kIndexer, step_,
      ops::SelectBlocks{.heads = config_.indexer.heads,
                        .budget = config_.indexer.budget,
                        .epsilon = config_.epsilon,
                        .rotation = rotation_,
                        .query = a.indexer_query,
                        .key = a.indexer_key,
                        .query_norm = w.query_norm,
                        .key_norm = w.key_norm,
                        .history = state.block_history,
                        .cache = state.block_keys,
                        .selected = a.blocks});
  return {.blocks = a.blocks, .budget = config_.indexer.budget, .block_tokens = config_.indexer.block_tokens};
}

/// Sums the routed experts and the gated shared expert. A dense model has only the shared one, with no gate.
void Forward::feed_forward(const FeedForwardWeights& w, const FeedForwardShape& shape, int layer) {
  if (!w.routed.present()) {
    multiply(
        Phase::kExperts,
        ops::Experts{.input = buffers_.block_input, .shared = w.shared, .output = buffers_.block_output});
    return;
  }
  auto a = buffers_.experts;
  a.routing.used = shape.used;
  const std::int32_t* next_ids = route(w, a.routing, layer);
  const ops::Experts op{.input = buffers_.block_input,
                        .routed = w.routed,
                        .routing = a.routing,
                        .shared = w.shared,
                        .shared_logit = a.shared_logit,
                        .output = buffers_.block_output,
                        .next_ids = next_ids};
  experts_ != nullptr ? experts_->run(step_, layer, op) : backend_.run(step_, op);
  clock_.end(Phase::kExperts);
}

const std::int32_t* Forward::route(const FeedForwardWeights& w, const ops::Routing& routing, int layer) {
  const auto& a = buffers_.experts;
  const ops::Projection own{w.router, a.router_logits};
  const ops::Projection shared{w.shared_logit, a.shared_logit};
  // The next layer's logits follow this layer's, and are routed with them as further rows.
  const ops::Matrix next = prefetch_router(w.router, layer);
  if (next.present()) {
    linear(buffers_.block_input, {own, shared, {next, from_row(a.router_logits, step_.size, next.rows)}},
           Phase::kRouter);
  } else {
    linear(buffers_.block_input, {own, shared}, Phase::kRouter);
  }
  run(Phase::kRouter, {.kind = step_.kind, .size = next.present() ? 2 * step_.size : step_.size},
      ops::Route{.experts = w.router.rows, .logits = a.router_logits, .routing = routing});
  return next.present() ? from_row(routing.ids, step_.size, routing.used) : nullptr;
}

/// Returns the next layer's router if its experts are to be prefetched. A layer changes the residual little,
/// so that router predicts its picks well from this layer's input. The prediction changes no result.
ops::Matrix Forward::prefetch_router(const ops::Matrix& own_router, int layer) const {
  if (step_.kind != ops::RowKind::kDecode || experts_ == nullptr || !experts_->wants_prefetch(layer))
    return {};
  const ops::Matrix& next = weights_.layers[layer + 1].feed_forward.router;
  // Another type could change the kernel, and with it the bits of the layer's own logits.
  return next.type == own_router.type ? next : ops::Matrix();
}

void Forward::download_stage_output(std::byte* host) {
  const Inputs next(config_, step_.size, host, true);
  const std::size_t column_bytes = sizeof(float) * step_.size;
  backend_.download(host, buffers_.inputs, next.common_bytes);
  backend_.download(next.pending_output, pending_.output, column_bytes * config_.hidden_size);
  if (config_.has_hyper_connections())
    backend_.download(next.pending_weights, pending_.weights, column_bytes * config_.hc_count);
}

}  // namespace varve::model
