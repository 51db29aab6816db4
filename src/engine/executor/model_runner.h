#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/executor/staging.h"
#include "engine/kv/sequence.h"

namespace varve::engine {

/// A sequence's next tokens in a decode step, at most ops::kMaxDecodeRun of them.
struct SequenceInput {
  int sequence = 0;
  std::span<const Token> tokens;
  int drafts = 0;  ///< How many of the last tokens are drafts.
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

  /// Runs one decode step for distinct sequences, with a row for each token. Each input that has drafts must
  /// then be committed.
  void decode(std::span<const SequenceInput> inputs);
  /// Keeps the first `accepted` of the input's drafts, and forgets the others.
  void commit(const SequenceInput& input, int accepted);
  /// Runs the MTP block, with a row for the token after each input. The tokens do not join their sequences.
  /// An input is first the sequence's next token alone, and then longer by one draft in each call.
  /// With `head_halvings`, only the top logits may be read.
  void draft(std::span<const SequenceInput> inputs, int head_halvings = 0);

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
  /// Takes the last tokens from the draft log into the state. A decode step does that by itself.
  void catch_up_state(int sequence);
  /// Gives the MTP block the sequence's first `positions`. Each needs the token after it.
  void catch_up_mtp(int sequence, int positions);
  /// Stores the MTP block's keys and values for a run whose hidden states are still kept.
  void store_mtp(const model::Run& run);
  /// What a prefill of the sequence must leave alone. That includes some pages for the others to grow into.
  [[nodiscard]] PoolUsage usage_during_prefill(int sequence) const;

 private:
  [[nodiscard]] model::Run mtp_run(int sequence, int positions) const;
  void catch_up_mtp(std::span<const SequenceInput> inputs);
  void run_mtp(const model::Network::Task& task, std::span<const model::Run> runs);
  /// The lowest among `sequence` and the open sequences.
  [[nodiscard]] int lowest_sequence(int sequence) const;

  model::ModelConfig config_;
  Pipeline pipeline_;
  model::Capacity capacity_;
  Staging staging_;
  PagePool pages_;
  std::vector<Sequence> sequences_;
  std::vector<model::Run> runs_;
};

}  // namespace varve::engine
