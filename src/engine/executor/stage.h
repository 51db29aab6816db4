#pragma once

#include <span>
#include <utility>

#include "engine/executor/stage_layout.h"

namespace varve::engine {

/// A pipeline stage: adjacent layers of a model on one device, with their share of every KV page and state
/// slot. With one device it is the whole model. It works on activations, and knows no tokens.
///
/// Calls take effect in order, perhaps after they return. Their host memory must stay as it is until
/// `finish`, which may be the call that throws.
class Stage {
 public:
  using Input = std::span<const std::byte>;
  using Output = std::span<std::byte>;

  explicit Stage(StageLayout layout) : layout_(std::move(layout)) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  [[nodiscard]] const StageLayout& layout() const { return layout_; }
  virtual void finish() = 0;

  // KV pages and state slots, as KvDevice describes them.
  virtual void write_page_table(int sequence, int first, Input device_pages) = 0;
  virtual void upload_page(int device_page, Input host) = 0;
  virtual void download_page(int device_page, Output host) = 0;
  virtual void upload_slot(int sequence, std::int64_t offset, Input host) = 0;
  virtual void download_slot(int sequence, std::int64_t offset, Output host) = 0;
  /// Evicts cached experts from the first `pages` device pages at once.
  virtual void claim_pages(int pages) = 0;
  /// Evicts cached experts from the state slots from `lowest_sequence` on at once.
  virtual void claim_slots(int lowest_sequence) = 0;

  // Prefill. A decode step of other sequences may come between any two of these calls.
  virtual void begin_prefill(const MicroBatch& batch) = 0;
  /// Takes the next chunk's model::Inputs, without its n-gram rows. The first stage's have one stream.
  virtual void upload_chunk(int rows, Input inputs) = 0;
  /// N-gram rows come just before the layer that uses them, so that the host reads them while the device
  /// works.
  virtual void upload_ngrams(int chunk, int rows, Input ngram_rows) = 0;
  virtual void run_layer(int chunk, int layer) = 0;
  /// Gives the inputs for the next stage's `upload_chunk`.
  virtual void download_chunk(int chunk, Output next_inputs) = 0;
  /// Applies the final norm to the chunk's rows from `first_row` on.
  virtual void prepare_head(int chunk, int first_row) = 0;
  virtual void run_head(int chunk, int first_row, int rows, Output logits) = 0;
  /// Gives the MTP block all of the chunk's rows but the last. It follows `prepare_head` from row 0.
  virtual void prefill_mtp(int chunk, int rows, Input mtp_inputs) = 0;
  /// It does nothing outside a prefill.
  virtual void end_prefill(bool is_complete) = 0;

  // Decode, as model::Network describes it.
  virtual void decode(const model::Network::Task& task, const PoolUsage& usage, Input inputs,
                      Output output) = 0;
  virtual void download_logits(int first_row, Output logits) = 0;
  virtual void commit(int sequence, int drafts) = 0;

  /// Writes the expert cache's ranking file, if there is a cache and a folder for that.
  virtual void save_ranking() = 0;

 private:
  StageLayout layout_;
};

}  // namespace varve::engine
