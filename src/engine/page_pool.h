#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace varve::engine {

/// Which KV pages each sequence holds. It hands out the lowest first, and allocates only when it is made.
class PagePool {
 public:
  PagePool(int pages, int sequences, int pages_per_sequence);

  /// Gives a sequence exactly the pages that `tokens` tokens need, and keeps those of its first tokens where
  /// they are. If there are too few, throws and changes nothing.
  void resize(int sequence, int tokens);

  /// In the order of their tokens. The entries keep their address.
  [[nodiscard]] std::span<const std::int32_t> pages(int sequence) const { return tables_[sequence]; }
  [[nodiscard]] int free_pages() const { return static_cast<int>(free_.size()); }
  /// No page from this one on is held.
  [[nodiscard]] int extent() const { return extent_; }

 private:
  int pages_per_sequence_;
  int extent_ = 0;
  std::vector<std::int32_t> free_;  ///< The lowest last.
  std::vector<std::vector<std::int32_t>> tables_;
};

}  // namespace varve::engine
