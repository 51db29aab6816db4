// The feed-forward block, as two jobs.
//
// Rows are grouped by expert, so that each matrix is read once. In the first job a task is a slice of one
// expert's hidden values. In the second it is a slice of the output, which it takes through every expert, so
// the order of each sum is fixed and no two threads add to one value. The shared network is one more expert,
// last.
#include <cmath>
#include <numeric>
#include <span>

#include "backends/cpu/kernels/expert.h"
#include "backends/cpu/kernels/ops.h"
#include "backends/cpu/kernels/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

void ExpertBatch::activate(const Tile& inputs, Range slice, float* scratch,
                           const std::uint8_t* next_weights) const {
  float* gate = scratch;
  float* up = row_at(scratch, rows, slice.size);
  multiply({kind, network.gate.slice(slice.first, slice.size), inputs, gate, slice.size,
            network.up.row(slice.first)});
  multiply({kind, network.up.slice(slice.first, slice.size), inputs, up, slice.size, next_weights});
  for (int i = 0; i < rows * slice.size; i += kLanes) store(silu(load(gate + i)) * load(up + i), gate + i);
  for (int t = 0; t < rows; ++t) {
    const float* values = row_at(gate, t, slice.size);
    if (is_quantised(network.down)) {
      hidden().quantize(t, slice, values);
    } else {
      std::copy_n(values, slice.size, row_at(hidden_values, t, network.gate.rows) + slice.first);
    }
  }
}

namespace {

using quant::kGroupValues;

/// Slices no wider than this keep a task's sums in the second-level cache.
constexpr int kWidestSlice = 256;

/// One row's use of one network.
struct Pick {
  int row;
  int rank;  ///< Its place in the row's sum.
  float weight;
};

struct Batch {
  ExpertBatch expert;
  const Pick* picks;
};

class FeedForwardJob {
 public:
  FeedForwardJob(Workspace& workspace, const ops::Step& step, const ops::Experts& op)
      : workspace_(workspace),
        step_(step),
        op_(op),
        width_((op.shared.present() ? op.shared : op.routed).down.rows),
        used_(op.routed.present() ? op.routing.used : 0),
        ranks_(used_ + (op.shared.present() ? 1 : 0)) {
    const std::int64_t picks = std::int64_t{step.size} * ranks_;
    batches_ = workspace.take<Batch>(picks / kTileRows + op.routed.gate.count + 1);
    if (op.routed.present()) add_routed();
    if (op.shared.present()) add_shared();
  }

  void activate() const {
    const ops::Matrix matrices[] = {op_.routed.gate, op_.routed.up, op_.shared.gate, op_.shared.up};
    const bool for_floats =
        std::ranges::any_of(matrices, [](const auto& m) { return m.present() && !is_quantised(m); });
    const Inputs inputs = prepare_inputs(workspace_, op_.input, step_.size, width_,
                                         std::ranges::any_of(matrices, is_quantised));
    const int most_rows = std::min(step_.size, kTileRows);
    const auto groups =
        workspace_.take_per_thread<InputGroup>(std::int64_t{most_rows} * width_ / kGroupValues);
    const auto values = workspace_.take_per_thread(for_floats ? std::int64_t{most_rows} * width_ : 0);
    const auto scratch = workspace_.take_per_thread(std::int64_t{2} * most_rows * kWidestSlice);

    const Split slices =
        slices_of(std::max(op_.routed.gate.rows, op_.shared.gate.rows),
                  ceil_div(workspace_.wanted_products(step_.kind), batch_count_), kGroupValues);
    // The shared network has the longest tasks. A prefill starts them first, and a stream deals them out
    // evenly.
    const auto locate = [&](std::int64_t task) {
      const bool is_prefill = step_.kind == ops::RowKind::kPrefill;
      const Batch* batch =
          batches_ + batch_count_ - 1 - (is_prefill ? task / slices.count() : task % batch_count_);
      const Split own{batch->expert.network.gate.rows, slices.piece};
      return std::pair{batch, own[is_prefill ? task % slices.count() : task / batch_count_]};
    };
    const auto weights_of = [&](std::int64_t task) {
      const auto [batch, slice] = locate(task);
      return slice.size > 0 ? batch->expert.network.gate.row(slice.first) : nullptr;
    };
    workspace_.run_products(
        step_.kind, batch_count_ * slices.count(), [&](std::int64_t task, int thread, StreamPlace place) {
          const auto [batch, slice] = locate(task);
          if (slice.size <= 0) return;
          if (place.starts) start_stream(batch->expert.network.gate.slice(slice.first, slice.size));
          batch->expert.activate(
              gather(*batch, inputs, groups[thread], for_floats ? values[thread] : nullptr), slice,
              scratch[thread], place.continues ? weights_of(task + 1) : nullptr);
        });
  }

  void project() const {
    const Split slices = slices_of(width_, workspace_.wanted_products(step_.kind), slice_rows(step_.kind));
    // A prefill adds its experts as they come. Decode rows keep them apart, to add in the order of routing.
    const int kept = step_.kind == ops::RowKind::kDecode ? ranks_ : 1;
    const auto sums = workspace_.take_per_thread(std::int64_t{step_.size} * kept * slices.piece);
    const auto outputs =
        workspace_.take_per_thread(std::int64_t{std::min(step_.size, kTileRows)} * slices.piece);

    workspace_.run_products(
        step_.kind, slices.count(), [&](std::int64_t task, int thread, StreamPlace place) {
          const Range slice = slices[task];
          if (place.starts) start_stream(batches_[0].expert.network.down.slice(slice.first, slice.size));
          const auto sum_of = [&](int row, int rank) {
            return row_at(sums[thread], row * kept + std::min(rank, kept - 1), slice.size);
          };
          const std::uint8_t* after =
              place.continues ? batches_[0].expert.network.down.row(slice.end()) : nullptr;
          std::fill_n(sums[thread], std::int64_t{step_.size} * kept * slice.size, 0.0F);
          for (int i = 0; i < batch_count_; ++i) {
            const auto& [expert, picks] = batches_[i];
            const bool is_last = i + 1 == batch_count_;
            expert.project(slice, outputs[thread],
                           is_last ? after : batches_[i + 1].expert.network.down.row(slice.first));
            for (int t = 0; t < expert.rows; ++t) {
              add_scaled(sum_of(picks[t].row, picks[t].rank), picks[t].weight,
                         row_at(outputs[thread], t, slice.size), slice.size);
            }
          }
          for (int row = 0; row < step_.size; ++row) {
            for (int rank = 1; rank < kept; ++rank)
              add_scaled(sum_of(row, 0), 1, sum_of(row, rank), slice.size);
            std::copy_n(sum_of(row, 0), slice.size, row_at(op_.output, row, width_) + slice.first);
          }
        });
  }

 private:
  static Split slices_of(int size, int wanted, int unit) {
    return Split::into(size, std::max(wanted, ceil_div(size, kWidestSlice)), unit);
  }

  /// A counting sort of the picks by expert.
  void add_routed() {
    const int experts = op_.routed.gate.count;
    const int count = step_.size * used_;
    int* ends = workspace_.take<int>(experts);
    std::fill_n(ends, experts, 0);
    for (int i = 0; i < count; ++i) ++ends[op_.routing.ids[i]];
    std::exclusive_scan(ends, ends + experts, ends, 0);
    Pick* picks = workspace_.take<Pick>(count);
    for (int i = 0; i < count; ++i)
      picks[ends[op_.routing.ids[i]]++] = {i / used_, i % used_, op_.routing.weights[i]};
    add_batches(op_.routed, picks, {ends, ends + experts});
  }

  void add_shared() {
    Pick* picks = workspace_.take<Pick>(step_.size);
    for (int row = 0; row < step_.size; ++row) {
      picks[row] = {row, used_, op_.shared_logit != nullptr ? sigmoid(op_.shared_logit[row]) : 1};
    }
    add_batches(op_.shared, picks, {&step_.size, 1});
  }

  /// The picks of the stack's expert e end at `ends[e]`.
  void add_batches(const ops::FeedForward& stack, const Pick* picks, std::span<const int> ends) {
    const std::int64_t hidden = stack.gate.rows;
    const bool is_rounded = is_quantised(stack.down);
    auto* groups = workspace_.take<InputGroup>(is_rounded ? ends.back() * hidden / kGroupValues : 0);
    auto* values = workspace_.take(is_rounded ? 0 : ends.back() * hidden);
    for (int expert = 0, first = 0; expert < std::ssize(ends); ++expert) {
      while (first < ends[expert]) {
        const int rows = std::min(ends[expert] - first, kTileRows);
        batches_[batch_count_++] = {
            {step_.kind, stack[expert], rows, is_rounded ? nullptr : row_at(values, first, hidden),
             is_rounded ? row_at(groups, first, hidden / kGroupValues) : nullptr, workspace_.uses_avx_vnni()},
            picks + first};
        first += rows;
      }
    }
  }

  /// The batch's rows of the inputs, copied together unless they already are.
  static Tile gather(const Batch& batch, const Inputs& inputs, InputGroup* groups, float* values) {
    const int rows = batch.expert.rows;
    const int first = batch.picks[0].row;
    const Tile whole = inputs[first / kTileRows];
    if (first % kTileRows == 0 && rows == whole.rows && batch.picks[rows - 1].row == first + rows - 1)
      return whole;
    for (int t = 0; t < rows; ++t) {
      const int row = batch.picks[t].row;
      if (values != nullptr)
        std::copy_n(row_at(inputs.values, row, inputs.width), inputs.width, row_at(values, t, inputs.width));
      const Tile source = inputs[row / kTileRows];
      for (int g = 0; source.groups != nullptr && g < inputs.width / kGroupValues; ++g) {
        row_at(groups, g, rows)[t] = row_at(source.groups, g, source.rows)[row % kTileRows];
      }
    }
    return {rows, inputs.width, values, groups, inputs.uses_avx_vnni};
  }

  Workspace& workspace_;
  const ops::Step& step_;
  const ops::Experts& op_;
  int width_;
  int used_;
  int ranks_;
  Batch* batches_ = nullptr;
  int batch_count_ = 0;
};

void route_row(const float* logits, int experts, int used, std::int32_t* ids, float* weights) {
  // An insertion sort into the best so far, which most logits do not reach. NaN ranks with the lowest.
  int found = 0;
  for (int id = 0; id < experts; ++id) {
    const float logit = std::isnan(logits[id]) ? -INFINITY : logits[id];
    if (found == used && logit <= weights[used - 1]) continue;
    found = std::min(found + 1, used);
    int place = found - 1;
    for (; place > 0 && weights[place - 1] < logit; --place) {
      weights[place] = weights[place - 1];
      ids[place] = ids[place - 1];
    }
    weights[place] = logit;
    ids[place] = id;
  }
  const float peak = weights[0];
  float total = 0;
  for (int i = 0; i < used; ++i) total += weights[i] = std::exp(weights[i] - peak);
  for (int i = 0; i < used; ++i) weights[i] /= total;
}

}  // namespace

void run(Workspace& workspace, const ops::Step& step, const ops::Route& op) {
  const int used = op.routing.used;
  workspace.for_each_row(step.size, [&](int row) {
    route_row(row_at(op.logits, row, op.experts), op.experts, used, row_at(op.routing.ids, row, used),
              row_at(op.routing.weights, row, used));
  });
}

void run(Workspace& workspace, const ops::Step& step, const ops::Experts& op) {
  const FeedForwardJob job(workspace, step, op);
  job.activate();
  job.project();
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
