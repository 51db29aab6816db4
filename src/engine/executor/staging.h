#pragma once

#include <span>
#include <vector>

#include "engine/executor/pipeline.h"
#include "model/inputs/input_writer.h"

namespace varve::engine {

/// The host's buffers for what goes into a step and what comes out, and the work that fills the inputs.
/// Each buffer is reused by the next call, so a stage must have finished with it by then.
class Staging {
 public:
  /// The arguments outlive it.
  Staging(const gguf::ModelFile& file, const model::ModelConfig& config, const Pipeline& pipeline);

  /// Each of these writes the first stage's inputs, or a part of them, and returns the bytes to upload.
  Stage::Input write_chunk(const model::Run& chunk);
  Stage::Input write_ngrams(const model::Run& chunk);
  /// The runs are as InputWriter has them for the MTP block. The inputs are laid out for `rows` rows.
  Stage::Input write_mtp(std::span<const model::Run> runs, int rows);
  /// These two write the parts of `decode_inputs`.
  void write_decode(std::span<const model::Run> runs, int rows);
  void write_decode_ngrams(std::span<const model::Run> runs, int rows);
  /// Reads the n-gram rows of the run's last token, so that the next `write_decode_ngrams` need not.
  void read_ngrams_early(const model::Run& run);
  /// Asks the system to read the chunk's n-gram rows, so that `write_ngrams` need not wait for the disk.
  void prefetch_ngrams(const model::Run& chunk);

  [[nodiscard]] const model::InputWriter& writer() const { return writer_; }
  [[nodiscard]] Stage::Input decode_inputs(int rows) const;
  /// Room for the inputs that one stage gives to the next.
  [[nodiscard]] Stage::Output between_stages(int rows) const;
  [[nodiscard]] std::span<float> logits(int rows) const;
  [[nodiscard]] std::span<ops::TokenLogit> top_logits(int rows) const;

 private:
  struct EarlyNgrams {
    model::NgramRows rows;
    std::vector<float> values;
  };

  ThreadPool& idle_threads();
  void for_each_row(std::span<const model::Run> runs, int rows_per_task,
                    FunctionRef<void(const model::Run& run, int index, int row)> work);

  const model::ModelConfig& config_;
  LocalStage& first_stage_;
  model::Weights tables_;  ///< It is never loaded, and serves only for the tables in the file.
  model::InputWriter writer_;
  std::vector<EarlyNgrams> early_ngrams_;
  ops::Buffer inputs_;
  ops::Buffer logits_;
  std::byte* top_logits_;  ///< They lie at the end of `logits_`.
};

}  // namespace varve::engine
