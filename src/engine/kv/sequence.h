#pragma once

#include <span>
#include <vector>

#include "engine/kv/page_pool.h"
#include "model/inputs/placed_image.h"
#include "model/memory/state.h"

namespace varve::engine {

/// What one running request has on the device: its KV pages, and its slot of recurrent state.
class Sequence {
 public:
  /// The pool outlives it.
  Sequence(int index, PagePool& pool) : index_(index), pool_(&pool) {}

  std::vector<Token> tokens;
  std::span<const model::PlacedImage> images;  ///< They belong to the request.
  int mtp_length = 0;                          ///< The positions whose keys and values the MTP block has.
  int uncommitted = 0;  ///< How many of its last tokens the state slot has only in its draft log.

  [[nodiscard]] int length() const { return static_cast<int>(tokens.size()); }
  [[nodiscard]] bool is_open() const { return !pages_.empty(); }

  [[nodiscard]] int owned_pages() const { return static_cast<int>(pages_.size()); }
  /// The pages that the device's page table has, and that a step may therefore use.
  [[nodiscard]] int mapped_pages() const { return static_cast<int>(page_table_.size()); }
  [[nodiscard]] bool holds_pages() const { return holds_pages_; }
  /// Counts the pages that it owns and no sequence holds.
  [[nodiscard]] int idle_pages() const;

  /// Holds and maps pages for `size` tokens. Returns false if there is no room for that now.
  bool reserve(int size);
  /// Lets its pages be swapped out, until the next `reserve`.
  void release_pages();
  void clear();

  /// Queues a copy of part of the state slot. A checkpoint is filled piece by piece, since in a prefill batch
  /// each layer reaches the checkpoint's position at its own time.
  void copy_state(Checkpoint& checkpoint, model::SlotPiece piece);
  /// Completes a checkpoint of the first `size` tokens.
  void seal(Checkpoint& checkpoint, int size);

  /// Continues from the checkpoint, with its pages released. Without room it is left empty, and returns
  /// false.
  bool restore(const Checkpoint& checkpoint);

 private:
  template <class Copy>
  void for_each_part(const Checkpoint& checkpoint, model::SlotPiece piece, const Copy& copy) const;

  int index_;
  PagePool* pool_;
  std::vector<KvPageRef> pages_;
  std::vector<std::int32_t> page_table_;
  bool holds_pages_ = false;
};

}  // namespace varve::engine
