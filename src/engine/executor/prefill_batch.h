#pragma once

#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "engine/executor/model_runner.h"
#include "engine/executor/prefill_plan.h"

namespace varve::engine {

struct PrefillOptions {
  std::span<const int> checkpoints;  ///< Ascending positions where chunks end too.
  bool saves_checkpoints = false;    ///< Whether each of those gets a checkpoint, as far as there is room.
  int logits_from = std::numeric_limits<int>::max();
};

/// The logits after the tokens from `first_position` on, a row for each.
struct PrefillLogits {
  int first_position = 0;
  std::span<float> rows;
};

/// One or several chunks of one sequence's prompt on their way through the model. Its whole progress is an
/// index into a list of tasks, so decode steps of other sequences can run between any two of them, once the
/// pipeline has finished. There is one workspace, and so at most one batch or image at a time.
class PrefillBatch {
 public:
  /// Returns where the chunks of the sequence's next batch end, for a prefill up to `end`. It reserves the
  /// sequence's pages up to there.
  static std::vector<int> plan(ModelRunner& runner, int sequence, int end,
                               std::span<const int> checkpoints = {});

  /// The sequence holds the start of `prompt`, and `ends` come from `plan`.
  PrefillBatch(ModelRunner& runner, int sequence, std::span<const Token> prompt, std::vector<int> ends,
               const PrefillOptions& options = {});
  /// If the batch is not done, this stops it and leaves the sequence empty.
  ~PrefillBatch();
  PrefillBatch(const PrefillBatch&) = delete;
  PrefillBatch& operator=(const PrefillBatch&) = delete;

  /// Queues the next task, and returns its logits if it has any. They last until the runner's next step.
  PrefillLogits advance();

  [[nodiscard]] bool is_done() const { return next_task_ == tasks_.size(); }
  /// The position that the work so far amounts to. It reaches the batch's end only when that is done.
  [[nodiscard]] int progress() const;
  /// Once the batch is done: the checkpoints that it made, in ascending order.
  [[nodiscard]] std::vector<CheckpointRef> checkpoints() const;

 private:
  [[nodiscard]] int begin_of(int chunk) const { return chunk > 0 ? ends_[chunk - 1] : begin_; }
  [[nodiscard]] model::Run run_of(int chunk) const;
  [[nodiscard]] bool overlaps_inputs() const;
  PrefillLogits run(const PrefillTask& task);
  PrefillLogits run_as_decode_row();
  void upload(const PrefillTask& task, int slot);
  void run_layer(const PrefillTask& task, int slot);
  void run_mtp(const PrefillTask& task, int slot);
  void copy_state(int chunk, int stage, int layer);
  void seal();

  ModelRunner& runner_;
  Pipeline& pipeline_;
  int sequence_;
  std::span<const Token> prompt_;
  int begin_;
  std::vector<int> ends_;
  int logits_from_;
  PoolUsage usage_;
  int micro_batch_chunks_;
  std::vector<PrefillTask> tasks_;
  std::size_t next_task_ = 0;
  std::vector<std::shared_ptr<Checkpoint>> checkpoints_;  ///< For each chunk, the one at its end or null.
};

/// Prefills the rest of `prompt` without interruption. `on_logits` gets each row from `logits_from` on.
void prefill(ModelRunner& runner, int sequence, std::span<const Token> prompt, int logits_from,
             FunctionRef<void(int position, std::span<float> logits)> on_logits);

}  // namespace varve::engine
