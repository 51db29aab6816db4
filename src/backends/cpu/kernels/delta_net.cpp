// The gated delta net. A task takes one value head through one sequence's rows, convolution and gate
// included.
//
// Rows go in chunks, and the state S is read once and written once for each. With G_i the decay from the
// start of the chunk to its row i, and D_ij that from row j to row i:
//
//   u_i = beta_i (v_i - G_i S^T k_i - sum_{j < i}(D_ij (k_i . k_j) u_j))
//   o_i = G_i S^T q_i + sum_{j <= i}(D_ij (q_i . k_j) u_j)
//   S   = G_last S + sum_j(D_{last, j} k_j u_j^T)
//
// A decode row is a chunk of one, which is the stepwise form, and is bound by the memory that holds S.
#include <utility>

#include "backends/cpu/kernels/convolution.h"
#include "backends/cpu/kernels/delta_state.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/ops.h"
#include "backends/cpu/kernels/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

/// Longer chunks spend more on pairs of rows than they save on the state.
constexpr int kChunkRows = 16;

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

/// Cuts off decays that no sum would notice, before they become slow subnormals.
float decayed(float value, float decay) {
  constexpr float kNegligible = 1e-18F;
  return value * decay < kNegligible ? 0 : value * decay;
}

void commit(float* state, const ops::DraftLog& draft_log, int drafts) {
  for (int draft = 0; draft < drafts; ++draft)
    update_state(state, draft_log.width, draft_log.decay(draft), draft_log.key(draft),
                 draft_log.update(draft), 1);
}

class Head {
 public:
  static std::int64_t scratch_size(const ops::DeltaNet& op) {
    return std::int64_t{5 * kChunkRows + 3 * op.conv_kernel + op.head_dim} * op.head_dim;
  }

  Head(const ops::Step& step, const ops::DeltaNet& op, int run_start, int head, float* scratch)
      : op_(op),
        run_start_(run_start),
        head_(head),
        width_(op.head_dim),
        state_(op.state_of(step.rows[run_start].sequence, head)),
        keys_(scratch),
        recalled_(row(scratch, 2 * kChunkRows)),
        updates_(row(scratch, 4 * kChunkRows)),
        query_(convolution(step, head % op.key_heads, row(scratch, 5 * kChunkRows))),
        key_(convolution(step, op.key_heads + head % op.key_heads, row(query_.by_tap, op.conv_kernel))),
        value_(convolution(step, 2 * op.key_heads + head, row(key_.by_tap, op.conv_kernel))) {
    if (step.rows[run_start].position == 0) std::fill_n(state_, width_ * width_, 0.0F);
    prefetch(state_, kStateAheadValues * sizeof(float));
    for (const Convolution* part : {&query_, &key_, &value_}) part->load_weights(op.conv);
  }

  /// Returns the decay over all of the rows.
  float advance(Range rows) {
    const int count = rows.size;
    float* queries = row(keys_, count);
    for (int i = 0; i < count; ++i) {
      prefetch_row(rows.end() + i);
      unit_vector(query_, rows.first + i, 1 / std::sqrt(static_cast<float>(width_)), row(queries, i));
      unit_vector(key_, rows.first + i, 1, row(keys_, i));
      value_.apply(run_start_, rows.first + i, row(updates_, i));
    }
    read_state(state_, width_, keys_, count, recalled_);

    float since_start = 1;
    float since_row[kChunkRows];
    for (int i = 0; i < count; ++i) {
      const int index = (rows.first + i) * op_.value_heads + head_;
      const float decay =
          std::exp(op_.decay_rate[head_] * softplus(op_.alpha[index] + op_.alpha_bias[head_]));
      since_start = decayed(since_start, decay);
      for (int j = 0; j < i; ++j) since_row[j] = decayed(since_row[j], decay);
      since_row[i] = 1;

      add_scaled(row(updates_, i), -1, recall(i, i, since_start, since_row), width_);
      scale(row(updates_, i), sigmoid(op_.beta[index]), width_, row(updates_, i));
      write_output(index, recall(count + i, i + 1, since_start, since_row));
    }

    for (int j = 0; j < count; ++j) scale(row(updates_, j), since_row[j], width_, row(updates_, j));
    update_state(state_, width_, since_start, keys_, updates_, count);
    return since_start;
  }

  /// Takes the drafts through a copy of the state.
  void try_drafts(Range rows, const ops::DraftLog& draft_log) {
    float* copy = row(value_.by_tap, op_.conv_kernel);
    std::copy_n(std::exchange(state_, copy), width_ * width_, copy);
    for (int draft = 0; draft < rows.size; ++draft) {
      draft_log.decay(draft) = advance({rows.first + draft, 1});
      std::copy_n(keys_, width_, draft_log.key(draft));
      std::copy_n(updates_, width_, draft_log.update(draft));
    }
  }

  /// Each channel is remembered by one of the heads that read it.
  void remember() const {
    value_.remember(run_start_);
    if (head_ >= op_.key_heads) return;
    query_.remember(run_start_);
    key_.remember(run_start_);
  }

 private:
  [[nodiscard]] float* row(float* array, int index) const { return row_at(array, index, width_); }

  Convolution convolution(const ops::Step& step, int part, float* by_tap) const {
    return {step, op_.qkv, op_.history, op_.conv_kernel, 1, {part * width_, width_}, by_tap};
  }

  /// A head's share of a row is too short for the hardware to prefetch.
  void prefetch_row(int t) const {
    if (t >= query_.step.size) return;
    const int bytes = width_ * static_cast<int>(sizeof(float));
    for (const Convolution* part : {&query_, &key_, &value_}) {
      prefetch(row_at(op_.qkv, t, op_.channels()) + part->channels.first, bytes);
    }
    prefetch(row_at(op_.z, t * op_.value_heads + head_, width_), bytes);
    prefetch(row_at(op_.output, t * op_.value_heads + head_, width_), bytes);
  }

  void unit_vector(const Convolution& part, int t, float length, float* output) const {
    part.apply(run_start_, t, output);
    scale(output, length / std::sqrt(dot(output, output, width_) + op_.epsilon), width_, output);
  }

  /// What the state holds for key or query `index`, with the chunk's first `updates` updates in it.
  [[nodiscard]] const float* recall(int index, int updates, float since_start, const float* since_row) const {
    float weights[kChunkRows];
    for (int j = 0; j < updates; ++j)
      weights[j] = since_row[j] * dot(row(keys_, index), row(keys_, j), width_);
    gemm({.rows = 1,
          .columns = width_,
          .depth = updates,
          .a = weights,
          .b = updates_,
          .b_stride = width_,
          .c = row(recalled_, index),
          .keep = since_start});
    return row(recalled_, index);
  }

  void write_output(int index, const float* read) const {
    float* output = row(op_.output, index);
    normalise(read, op_.norm_weight, op_.epsilon, width_, output);
    for (int i = 0; i < width_; i += kLanes) {
      const Floats z = load(row_at(op_.z, index, width_) + i);
      store(load(output + i) * (op_.gate == ops::OutputGate::kSigmoid ? sigmoid(z) : silu(z)), output + i);
    }
  }

  const ops::DeltaNet& op_;
  int run_start_;
  int head_;
  int width_;
  float* state_;
  float* keys_;      ///< A chunk's keys, then its queries.
  float* recalled_;  ///< S^T times each of those.
  float* updates_;   ///< Its values, which become u.
  Convolution query_;
  Convolution key_;
  Convolution value_;
};

}  // namespace

void run(Workspace& workspace, const ops::Step& step, const ops::DeltaNet& op) {
  const bool is_prefill = step.kind == ops::RowKind::kPrefill;
  const auto scratch = workspace.take_per_thread(Head::scratch_size(op));
  const std::int64_t starts = is_prefill ? 1 : step.size;
  workspace.pool().for_each(starts * op.value_heads, [&](std::int64_t task, int thread) {
    const int start = static_cast<int>(task) / op.value_heads;
    const int index = static_cast<int>(task) % op.value_heads;
    const ops::Row& first = step.rows[start];
    const Split chunks{first.run - first.drafts, is_prefill ? kChunkRows : 1};
    if (first.run == 0) return;
    if (first.uncommitted > 0)
      commit(op.state_of(first.sequence, index), op.draft_log_of(first.sequence, index), first.uncommitted);
    Head head(step, op, start, index, scratch[thread]);
    for (int i = 0; i < chunks.count(); ++i) head.advance({start + chunks[i].first, chunks[i].size});
    if (first.drafts > 0)
      head.try_drafts({start + chunks.total, first.drafts}, op.draft_log_of(first.sequence, index));
    if (!is_prefill) head.remember();
  });
  // A prefill overwrites the whole ring, so it waits until every head has read it.
  if (is_prefill)
    Convolution{.step = step, .inputs = op.qkv, .history = op.history, .channels = {0, op.channels()}}
        .remember(0);
}

void run(Workspace& workspace, const ops::Step& step, const ops::CommitDrafts& op) {
  workspace.pool().for_each(op.heads, [&](std::int64_t task, int /*thread*/) {
    const int head = static_cast<int>(task);
    commit(op.state_of(head), op.draft_log_of(head), step.size);
  });
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
