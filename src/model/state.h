// What sequences carry from one step to the next, in the back end's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/arena.h"
#include "model/capacity.h"
#include "model/geometry.h"
#include "ops/attention.h"

namespace varve::model {

/// A layer has the members of its kind.
struct LayerState {
  float* delta_net = nullptr;
  ops::History conv_history;
  ops::KvCache kv;
  ops::BlockKeyCache block_keys;
  ops::History block_history;
};

/// The pages keep something for every token, and can be cut back to any length. The slots have a fixed size,
/// and only a copy can take them back.
class State {
 public:
  /// The slots come from `arena`. Page p is the `page_bytes()` at `pages + p * page_bytes()`, so memory past
  /// the last page in use is free for other work.
  State(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format, Arena& arena,
        std::byte* pages);

  [[nodiscard]] const LayerState& layer(std::size_t index) const { return layers_[index]; }
  [[nodiscard]] const ops::History& ngram_history() const { return ngram_history_; }
  [[nodiscard]] std::int32_t* page_table(int sequence) const {
    return page_tables_ + std::int64_t{sequence} * pages_per_sequence_;
  }

  /// The pieces of one sequence's slot.
  [[nodiscard]] std::vector<std::span<std::byte>> slot(int sequence) const;
  [[nodiscard]] std::int64_t slot_bytes() const;
  /// Of one page, over all layers.
  [[nodiscard]] std::int64_t page_bytes() const { return page_bytes_; }

 private:
  struct SlotArray {
    float* values = nullptr;
    std::int64_t per_sequence = 0;
  };

  void lay_out_pages(int heads, std::byte* pages);

  int pages_per_sequence_;
  std::int32_t* page_tables_;
  std::vector<LayerState> layers_;
  ops::History ngram_history_;
  std::vector<SlotArray> slot_arrays_;
  std::int64_t page_bytes_ = 0;
};

}  // namespace varve::model
