// The host's part of a step: from token ids to rows, rotations, embeddings and n-gram rows.
#pragma once

#include <span>

#include "model/inputs/ngram_hash.h"
#include "model/inputs/placed_image.h"
#include "model/inputs/rotary.h"
#include "model/memory/activations.h"
#include "model/weights/weights.h"

namespace varve::model {

/// One sequence's rows in a step.
struct Run {
  int sequence = 0;
  std::span<const Token> tokens;  ///< The whole sequence so far, since n-grams look back.
  int size = 0;                   ///< How many of the last tokens are this step's.
  int drafts = 0;                 ///< How many of the step's last tokens are draft tokens.
  std::span<const PlacedImage> images;
  int uncommitted = 0;  ///< As in ops::Row.

  [[nodiscard]] int first_position() const { return static_cast<int>(tokens.size()) - size; }
};

/// Writes a step's Inputs. Several threads may use one writer at the same time, on different rows.
class InputWriter {
 public:
  InputWriter(const ModelConfig& config, const Tensors& tensors)
      : config_(&config), tensors_(&tensors), rotary_(config.rope) {}

  /// The rows of the n-gram table that the run's `index`th token reads.
  [[nodiscard]] NgramRows ngram_rows(const Run& run, int index) const;
  /// Starts reading those rows. The table is too large to stay in memory, and a disk serves many rows at once
  /// in the time of one.
  void request(const NgramRows& rows) const;
  /// `out` is one row of Inputs::ngram_rows.
  void read(const NgramRows& rows, float* out) const;

  /// Writes the description and the rotation of the `index`th row of a run that starts with `first`.
  void write_position(const ops::Row& first, std::span<const PlacedImage> images, int index,
                      const Inputs& inputs, std::int64_t row) const;
  /// Writes the run's `index`th token to row `row` of `inputs`, except for its n-gram rows.
  void write(const Run& run, int index, const Inputs& inputs, std::int64_t row) const;
  /// The same, but Inputs::residual gets rows of one stream.
  void write_one_stream(const Run& run, int index, const Inputs& inputs, std::int64_t row) const;
  /// Writes a row for the MTP block, whose run has at each position the token after it. Inputs::residual gets
  /// rows of one stream.
  void write_mtp(const Run& run, int index, const Inputs& inputs, std::int64_t row) const;

 private:
  int write_position(const Run& run, int index, const Inputs& inputs, std::int64_t row) const;

  const ModelConfig* config_;
  const Tensors* tensors_;
  Rotary rotary_;
};

}  // namespace varve::model
