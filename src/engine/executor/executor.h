#pragma once

#include <array>
#include <chrono>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/executor/model_runner.h"
#include "engine/sampling/token_sampler.h"
#include "engine/speculative/draft_rule.h"

namespace varve::engine {

/// The few tokens that one sequence has in one decode step.
class TokenRun {
 public:
  void push_back(Token token) { tokens_.at(size_++) = token; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] std::span<const Token> tokens() const { return std::span(tokens_).first(size_); }

 private:
  std::array<Token, ops::kMaxDecodeRun> tokens_{};
  int size_ = 0;
};

/// One sequence's part in a decode step.
struct BatchEntry {
  int sequence = 0;
  TokenRun input;
  int drafts = 0;                   ///< How many of the input's last tokens are drafts.
  int mtp_drafts = 0;               ///< How many more drafts the MTP block may add.
  TokenSampler* sampler = nullptr;  ///< Null while the input does not reach the end of the prompt.
};

/// What a decode step gives one sequence.
struct EntryResult {
  /// The accepted drafts, and then one more token, which is the next step's input.
  TokenRun sampled;
  int drafts = 0;  ///< Those that had a row.
  DraftChain chain;
  std::optional<Token> dropped;  ///< The chain's last draft, if it got no row.
  /// If the token mask was late even for the first token, nothing is sampled, and these are that token's
  /// logits.
  std::vector<float> deferred_logits;
  std::exception_ptr error;  ///< What this sequence's sampler threw.

  [[nodiscard]] int accepted() const { return std::max(sampled.size() - 1, 0); }
};

struct StepResult {
  std::vector<EntryResult> entries;
  double mtp_seconds = 0;
  double seconds = 0;  ///< The time of all but the MTP block's drafts.
};

/// Runs decode steps, and turns them into token ids: it drafts, verifies, samples and commits.
///
/// A draft is accepted when it equals the token that is sampled for its position anyway. So neither drafts
/// nor the rest of the batch change a reply, whatever sampling, masks and stops it has.
class Executor {
 public:
  /// The runner outlives it.
  explicit Executor(ModelRunner& runner) : runner_(runner) {}

  /// The step waits at most `mask_patience` in all for token masks. A draft whose mask is later than that
  /// counts as rejected. It throws only if the step failed for all entries.
  StepResult decode(std::vector<BatchEntry> batch, std::chrono::duration<double> mask_patience,
                    const DraftRule& rule = {});

 private:
  void add_mtp_drafts(std::span<BatchEntry> batch, const DraftRule& rule, std::span<EntryResult> results);
  Sequel sequel_of_step(std::span<const BatchEntry> batch, std::span<const EntryResult> results);
  Sequel sequel_of_draft(std::span<const BatchEntry> batch);
  void add_draw_rule(const BatchEntry& entry, int drafts);
  void add_draft(BatchEntry& entry, std::span<const ops::TokenLogit> top, const DraftRule& rule,
                 EntryResult& result) const;
  void sample(const BatchEntry& entry, int first_row, TokenSampler::Deadline deadline, EntryResult& result);
  std::span<float> download_row(int row);

  ModelRunner& runner_;
  std::vector<SequenceInput> inputs_;
  std::vector<ops::DrawRule> draw_rules_;
  std::mutex downloading_;  ///< Entries are sampled in parallel, and a device takes one caller at a time.
};

}  // namespace varve::engine
