// Where experts lie: in a blob, and in the slots of the cache. ops/offload/cache.h explains the terms.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/experts.h"
#include "ops/offload/cache.h"

namespace varve::engine {

/// Returns the room that one matrix of the stack takes in a blob.
std::int64_t padded_bytes(const ops::Matrix& stack);

/// Returns the size of one expert's blob, given the stack of a layer's experts.
std::int64_t blob_bytes(const ops::FeedForward& stack);

/// All that the cache needs to know of a model.
struct ExpertShape {
  static ExpertShape of(std::span<const ops::FeedForward> stacks, int used);

  int experts = 0;                       ///< Experts in one layer.
  int used = 0;                          ///< Experts that a row picks in one layer.
  std::vector<std::int64_t> blob_bytes;  ///< [layers]. Layers differ in their tensor types.

  [[nodiscard]] int layers() const { return static_cast<int>(blob_bytes.size()); }
  [[nodiscard]] int keys() const { return layers() * experts; }
  [[nodiscard]] std::int64_t largest_blob() const;
  /// Returns the size of all the experts of the first `count` layers.
  [[nodiscard]] std::int64_t layer_bytes(int count) const;
  /// Returns the size of the fetch buffer and the prefetch buffer, which lie at the end of the pool.
  [[nodiscard]] std::int64_t spare_bytes() const {
    return (ops::kMaxFetches + ops::kMaxPrefetches) * largest_blob();
  }

  /// Returns the size of the first `slots` cache slots. Slot i is made for layer i mod layers, so any stretch
  /// of slots suits all layers alike.
  [[nodiscard]] std::int64_t slot_bytes(int slots) const;
  [[nodiscard]] int slots_within(std::int64_t bytes) const;
};

}  // namespace varve::engine
