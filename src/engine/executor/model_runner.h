#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/executor/lookahead.h"
#include "engine/executor/staging.h"
#include "engine/kv/sequence.h"

namespace varve::engine {

/// A sequence's next tokens in a decode step, at most ops::kMaxDecodeRun of them.
struct SequenceInput {
  int sequence = 0;
  std::span<const Token> tokens;
  int drafts = 0;  ///< How many of the last tokens are drafts.
};

/// What is likely to follow a step, for the Lookahead to begin.
struct Sequel {
  /// kModel follows a step with one row for each sequence. kMtpLogits follows a `draft`, or the step after
  /// one.
  model::Network::Work work = model::Network::Work::kModel;
  std::span<const ops::DrawRule> rules;  ///< One for each row with logits. Without any, nothing is begun.
};

/// A loaded model and its sequences. It runs decode steps and leaves their logits on the device; PrefillBatch
/// runs prompts on it. One thread calls at a time.
///
/// A step reserves the KV pages that its sequences lack, and throws if there is no room.
class ModelRunner {
 public:
  /// The file outlives it. The stages share one capacity, and the first one's placement has the prefix
  /// cache's RAM.
  ModelRunner(const gguf::ModelFile& file, model::ModelConfig config,
              std::vector<std::unique_ptr<Stage>> stages);

  [[nodiscard]] const model::Capacity& capacity() const { return capacity_; }
  [[nodiscard]] const model::ModelConfig& config() const { return config_; }
  [[nodiscard]] std::span<const Token> tokens(int sequence) const { return sequences_[sequence].tokens; }
  [[nodiscard]] int length(int sequence) const { return sequences_[sequence].length(); }
  Sequence& sequence(int index) { return sequences_[index]; }
  PagePool& pages() { return pages_; }
  Pipeline& pipeline() { return pipeline_; }
  Staging& staging() { return staging_; }
  /// Returns the first stage's offloader, or null if that has no expert cache.
  Offloader* offloader() { return pipeline_.first().offloader(); }
  /// Returns null unless the placement asks for one, and the system has pinned its memory.
  Lookahead* lookahead() { return lookahead_.get(); }

  /// Runs one decode step for distinct sequences, with a row for each token. Each input that has drafts must
  /// then be committed.
  void decode(std::span<const SequenceInput> inputs, const Sequel& sequel = {});
  /// Keeps the first `accepted` of the input's drafts, and forgets the others.
  void commit(const SequenceInput& input, int accepted);
  /// Runs the MTP block, with a row for the token after each input. The tokens do not join their sequences.
  /// An input is first the sequence's next token alone, and then longer by one draft in each call.
  /// With `head_halvings`, only the top logits may be read.
  void draft(std::span<const SequenceInput> inputs, int head_halvings = 0, const Sequel& sequel = {});

  /// The largest logits of a row of the last `decode` or `draft`.
  [[nodiscard]] std::span<const ops::TokenLogit> top_logits(int row) const;
  /// Downloads whole rows of the last `decode` or `draft`. They last until the next step.
  std::span<float> download_logits(int first_row, int rows);
  /// Decodes one token, and returns all logits for the next.
  std::span<float> step(int sequence, Token token);

  /// Returns null if there is no room for a checkpoint, or the sequence is empty.
  CheckpointRef save(int sequence);
  /// Null starts the sequence anew. So does a lack of room, which returns false. No prefill batch may be in
  /// flight, since its workspace may cover the sequence's state slot.
  bool restore(int sequence, const Checkpoint* checkpoint);

  // The rest serves prefill.

  /// Throws if there is no room.
  void reserve(int sequence, int size);
  /// Brings the sequence's state slot up to date: the last tokens leave the draft log, and the MTP block gets
  /// all positions but the last. Decode steps put both off.
  void catch_up(int sequence);
  /// Stores the MTP block's keys and values for runs whose hidden states are still kept.
  void store_mtp(std::span<const model::Run> runs);
  /// What a prefill of the sequence must leave alone. That includes some pages for the others to grow into.
  [[nodiscard]] PoolUsage usage_during_prefill(int sequence) const;

 private:
  void catch_up_mtp(int sequence, int positions);
  void store_all_but_last_rows(std::span<model::Run> runs);
  void queue_mtp(const model::Network::Task& task, std::span<const model::Run> runs);
  /// Returns the rest of what the Lookahead has begun, if that has `runs_`. Otherwise it is dropped.
  std::optional<model::Network::Task> adopt_lookahead(model::Network::Work work);
  void drop_lookahead();
  [[nodiscard]] std::optional<ops::Row> first_row_of_sequel(const model::Run& run, model::Network::Work done,
                                                            model::Network::Work next) const;
  /// Has the device begin the sequel of the step that is queued for `runs_`. Returns whether it could.
  bool begin_sequel(model::Network::Work done, const Sequel& sequel);
  void await_step(bool has_sequel);
  void read_ngrams_early(int sequence);
  /// The lowest among `sequence` and the open sequences.
  [[nodiscard]] int lowest_sequence(int sequence) const;

  model::ModelConfig config_;
  Pipeline pipeline_;
  model::Capacity capacity_;
  Staging staging_;
  std::unique_ptr<Lookahead> lookahead_;
  PagePool pages_;
  std::vector<Sequence> sequences_;
  std::vector<model::Run> runs_;
};

}  // namespace varve::engine
