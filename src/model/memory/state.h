// What sequences carry from one step to the next, in the back end's memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/config/config.h"
#include "model/memory/arena.h"
#include "model/memory/capacity.h"
#include "ops/attention.h"
#include "ops/delta_net.h"

namespace varve::model {

/// A range of bytes within a state slot.
struct SlotPiece {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// A layer uses only the members of its kind.
struct LayerState {
  float* delta_net = nullptr;
  float* draft_log = nullptr;
  ops::StateRing conv_history;
  ops::KvCache kv;
  ops::BlockKeyCache block_keys;
  ops::StateRing block_history;
  std::array<SlotPiece, 2> pieces;  ///< What running the layer changes: its delta net's state, and its rings.
};

/// The layout of KV pages and state slots. Pages hold an entry for every token, and can be cut back to any
/// length. A state slot holds a sequence's recurrent state: it has a fixed size, and only a copy can restore
/// it.
class State {
 public:
  /// The page tables come from `arena`. Page p is the `page_bytes()` at `pages + p * page_bytes()`, and slot
  /// s lies at `slots + s * slot_stride()`, so the memory of those that are not in use is free for other
  /// work.
  State(const ModelConfig& config, const Capacity& capacity, ops::KvFormat format, Arena& arena,
        std::byte* pages, std::byte* slots);

  /// The MTP block follows the model's layers.
  [[nodiscard]] const LayerState& layer(std::size_t index) const { return layers_[index]; }
  [[nodiscard]] const ops::StateRing& ngram_history() const { return ngram_history_; }
  /// Holds the last rows' hidden states until the MTP block has read them.
  [[nodiscard]] const ops::StateRing& hidden_history() const { return hidden_history_; }
  [[nodiscard]] std::int32_t* page_table(int sequence) const {
    return page_tables_ + std::int64_t{sequence} * pages_per_sequence_;
  }
  /// Covers the delta nets from `first_layer` on.
  [[nodiscard]] ops::CommitDrafts commit(int sequence, int first_layer = 0) const;

  /// A copy of a state slot needs only its first `slot_bytes()`.
  [[nodiscard]] std::byte* slot(int sequence) const { return slots_ + sequence * slot_stride_; }
  [[nodiscard]] std::int64_t slot_bytes() const { return slot_bytes_; }
  [[nodiscard]] std::int64_t slot_stride() const { return slot_stride_; }
  [[nodiscard]] std::int64_t slot_floats() const { return slot_stride_ / std::int64_t{sizeof(float)}; }
  /// Returns the size of one KV page, over all layers.
  [[nodiscard]] std::int64_t page_bytes() const { return page_bytes_; }

 private:
  void lay_out_slots(const ModelConfig& config);
  void lay_out_pages(int heads, std::byte* pages);

  int layer_heads_;  ///< Of one delta net.
  int pages_per_sequence_;
  std::int32_t* page_tables_;
  std::byte* slots_;
  std::vector<LayerState> layers_;
  ops::StateRing ngram_history_;
  ops::StateRing hidden_history_;
  ops::CommitDrafts first_commit_;
  std::int64_t slot_bytes_ = 0;
  std::int64_t slot_stride_ = 0;
  std::int64_t page_bytes_ = 0;
};

}  // namespace varve::model
