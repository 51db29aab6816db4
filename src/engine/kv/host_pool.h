#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <vector>

#include "ops/backend.h"

namespace varve::engine {

/// Host memory for swapped-out KV pages and for checkpoints, in pages of one size. It takes memory only as
/// that is needed, and pins it as far as the system allows.
///
/// Fresh memory takes ten times as long to fault in as to pin, and a GPU would wait for that at every
/// checkpoint. So other threads fault in the next few segments beforehand.
class HostPagePool {
 public:
  struct Return {
    HostPagePool* pool;
    void operator()(std::byte* page) const { pool->free_.push_back(page); }
  };
  using Page = std::unique_ptr<std::byte, Return>;

  /// The back end outlives the pool, and the pool outlives its pages. From the first page on, a GPU's pool
  /// keeps `ahead_bytes` ready, within its budget.
  HostPagePool(ops::Backend& backend, std::int64_t page_bytes, std::int64_t budget_bytes,
               std::int64_t ahead_bytes = 0);
  /// Waits for the copies that are still queued.
  ~HostPagePool();
  HostPagePool(const HostPagePool&) = delete;
  HostPagePool& operator=(const HostPagePool&) = delete;

  /// Returns null if all pages are taken.
  Page take();
  /// Counts all pages, taken or not. It falls if the system refuses memory.
  [[nodiscard]] int size() const { return size_; }

 private:
  struct Segment {
    ops::Buffer memory;
    std::size_t bytes = 0;
    int pages = 0;
    ops::Buffer pin;
  };

  void grow();
  void prepare_segments();
  void pin(Segment& segment);

  ops::Backend* backend_;
  std::int64_t page_bytes_;
  int size_;
  std::int64_t ahead_bytes_;
  int allocated_ = 0;
  int prepared_ = 0;  ///< The pages of `next_segments_`.
  /// Pinned memory that is left to the driver once the system refuses to pin another segment.
  ops::Buffer headroom_;
  std::vector<Segment> segments_;
  std::deque<std::future<Segment>> next_segments_;
  std::vector<std::byte*> free_;
};

using HostPage = HostPagePool::Page;

}  // namespace varve::engine
