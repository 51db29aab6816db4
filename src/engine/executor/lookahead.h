#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/executor/staging.h"
#include "model/memory/lookahead_memory.h"

namespace varve::engine {

/// Keeps a GPU busy between two steps. The GPU draws the tokens itself, accepts drafts, and begins the next
/// step with the result, while the host samples and writes. If the host then asks for just that step, it goes
/// on from there. Any other step starts anew, so the GPU's tokens never change a reply.
class Lookahead {
 public:
  using Task = model::Network::Task;

  /// One sequence's rows in the step that is begun.
  struct NextRun {
    ops::Row first;
    std::span<const model::PlacedImage> images;
  };

  /// The stage has the whole model. It and `staging` outlive the result, which is null if the system pins too
  /// little.
  static std::unique_ptr<Lookahead> make(const gguf::ModelFile& file, LocalStage& stage,
                                         const Staging& staging);

  /// The sequence's row of ops::DrawTokens::counts. The host may change it between two steps.
  [[nodiscard]] std::span<std::uint8_t> counts(int sequence) const;

  /// Whether it is likely to pay to begin a step of the whole model. Ask once in each step.
  bool should_begin_step();
  /// Begins `task` after the step that is queued, whose end Backend::await_mark then waits for. Each row with
  /// logits in that step has a rule, and a row among `runs`.
  void begin(const Task& task, std::span<const NextRun> runs, std::span<const ops::DrawRule> rules);
  /// Returns the task that goes on from what was begun, if that has just these runs.
  std::optional<Task> adopt(model::Network::Work work, std::span<const model::Run> runs);
  /// Forgets what was begun. Returns the sequences whose early layers have already taken in their last run.
  std::vector<int> drop();

  [[nodiscard]] std::int64_t adopted() const { return adopted_; }
  [[nodiscard]] std::int64_t begun() const { return begun_; }

 private:
  Lookahead(const model::Weights& weights, LocalStage& stage, ops::Buffer memory, const Staging& staging);

  [[nodiscard]] bool has_begun(std::span<const model::Run> runs) const;

  LocalStage& stage_;
  const model::InputWriter& writer_;
  ops::Buffer buffer_;
  model::LookaheadMemory memory_;
  ops::DrawTokens draw_;
  ops::EmbedTokens embed_;
  ops::EmbedTokens embed_for_mtp_;

  Task task_;
  std::vector<ops::Row> first_rows_;  ///< Of each run that is begun.
  int steps_to_rest_ = 0;
  std::int64_t adopted_ = 0;
  std::int64_t begun_ = 0;
};

}  // namespace varve::engine
