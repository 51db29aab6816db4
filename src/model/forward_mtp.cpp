// The multi-token prediction (MTP) block. From the hidden state h at one position and the embedding e of the
// next token, it predicts the token after that:
//
//   R = input_projection [norm(e) ; norm(h)], then one attention layer, then head(pre_norm(R))
#include "model/forward.h"

namespace varve::model {

void Forward::save_hidden_states(int first_row, int ahead) {
  run(Phase::kResidual, {.kind = step_.kind, .size = step_.size - first_row, .rows = step_.rows + first_row},
      ops::KeepRows{from_row(hidden_states(), first_row, config_.residual_width()), state_.hidden_history(),
                    ahead});
}

void Forward::run_mtp_attention(int rows) {
  const MtpWeights& w = weights_.mtp;
  step_.size = rows;
  if (step_.kind == ops::RowKind::kPrefill) step_.first.run = rows;
  run(Phase::kResidual, step_,
      ops::JoinDraft{.hc_count = config_.hc_count,
                     .width = config_.hidden_size,
                     .epsilon = config_.epsilon,
                     .embedding = buffers_.block_output,
                     .hidden = step_.kind == ops::RowKind::kPrefill ? hidden_states() : nullptr,
                     .history = state_.hidden_history(),
                     .embedding_norm = w.embedding_norm,
                     .hidden_norm = w.hidden_norm,
                     .output = buffers_.joined});
  const ops::Projection projection{w.input_projection, inputs_.residual};
  run(Phase::kResidual, {.kind = step_.kind, .size = rows * config_.hc_count},
      ops::Linear{buffers_.joined, {&projection, 1}});
  pending_ = {};
  pre_norm(w.layer.mixer_norm);
  attention(w.layer.attention, state_.layer(config_.layers.size()));
}

void Forward::accept_drafts(int runs) {
  run(Phase::kResidual, step_,
      ops::AcceptDrafts{buffers_.drawn,
                        runs,
                        {{inputs_.rows, sizeof(ops::Row) / sizeof(std::int32_t)},
                         {inputs_.residual, config_.residual_width()},
                         {buffers_.block_output, config_.hidden_size},
                         {buffers_.write_weights[0], config_.hc_count}}});
}

void Forward::skip_rows(int rows) {
  step_.size -= rows;
  step_.rows += rows;
  inputs_.residual = from_row(inputs_.residual, rows, config_.residual_width());
  pending_ = {from_row(pending_.output, rows, config_.hidden_size),
              from_row(pending_.weights, rows, config_.hc_count)};
}

void Forward::run_mtp_head(int first_row, ExpertSource* experts, int vocabulary) {
  const MtpWeights& w = weights_.mtp;
  skip_rows(first_row);
  pre_norm(w.layer.feed_forward_norm);
  experts_ = experts;
  feed_forward(w.layer.feed_forward, config_.mtp.value().feed_forward, 0);
  pre_norm(w.head_norm);
  save_hidden_states(0, 1);
  ops::Matrix head = w.head.present() ? w.head : weights_.head;
  head.rows = vocabulary;
  linear(buffers_.block_input, {{head, buffers_.logits}}, Phase::kHead);
}

}  // namespace varve::model
