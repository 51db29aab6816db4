#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/portable.h"
#include "base/thread_pool.h"
#include "ops/backend.h"

namespace varve::cpu {

constexpr int kCacheLine = 64;

/// An array for each thread, no two in one cache line.
template <class T>
struct PerThread {
  T* first = nullptr;
  std::int64_t stride = 0;

  T* operator[](int thread) const { return first + thread * stride; }
};

/// Where a task lies in its thread's stream of weights. Prefill's tasks are in no stream.
struct StreamPlace {
  bool starts = false;     ///< No earlier task has prefetched for this one.
  bool continues = false;  ///< The thread expects to do the next task, so its weights are worth prefetching.
};

/// What an op works with: threads, and scratch arrays that last until the next op.
/// An op's nth array reuses the nth buffer, and buffers only grow, so a warm step allocates nothing.
class Workspace {
 public:
  Workspace(ThreadPool& pool, ops::Backend& memory, bool uses_avx_vnni = false)
      : pool_(pool), memory_(memory), uses_avx_vnni_(uses_avx_vnni), expected_(pool.threads()) {}

  [[nodiscard]] ThreadPool& pool() const { return pool_; }

  /// Whether AVX2's kernels may multiply bytes with AVX-VNNI.
  [[nodiscard]] bool uses_avx_vnni() const { return uses_avx_vnni_; }

  Workspace& start_op() {
    taken_ = 0;
    return *this;
  }

  /// Returns a scratch array, which is not cleared.
  template <class T = float>
  T* take(std::int64_t count) {
    return static_cast<T*>(take_bytes(count * sizeof(T)));
  }

  template <class T = float>
  PerThread<T> take_per_thread(std::int64_t count) {
    const auto stride = round_up<std::int64_t>(count, kCacheLine);
    return {take<T>(stride * pool_.threads()), stride};
  }

  /// Calls `work(row)` for each row, a few to a task. So the caller does light work on decode rows alone.
  void for_each_row(int rows, FunctionRef<void(int row)> work) const;

  /// Runs a job of matrix products. Those of decode rows are bound by memory, so they use ThreadPool::stream.
  void run_products(ops::RowKind kind, std::int64_t tasks,
                    FunctionRef<void(std::int64_t task, int thread, StreamPlace place)> work);

  /// Returns into how many tasks a job is best cut: enough to even out the threads, few enough for long
  /// streams.
  [[nodiscard]] int wanted_tasks() const { return pool_.threads() * 4; }

  /// Returns into how many tasks `run_products` is best cut. A stream goes on from task to task, so short
  /// tasks cost it little.
  [[nodiscard]] int wanted_products(ops::RowKind kind) const {
    return kind == ops::RowKind::kPrefill ? wanted_tasks() : pool_.threads() * 16;
  }

 private:
  struct Slot {
    ops::Buffer buffer;
    std::size_t bytes = 0;
  };

  /// The task that a thread has prefetched for. The job's number spares clearing it from another core.
  struct alignas(kCacheLine) Expected {
    std::uint64_t job = 0;
    std::int64_t task = 0;
  };

  void* take_bytes(std::size_t bytes);

  ThreadPool& pool_;
  ops::Backend& memory_;
  bool uses_avx_vnni_;
  std::vector<Slot> slots_;
  std::size_t taken_ = 0;
  std::vector<Expected> expected_;  ///< [threads]
  std::uint64_t jobs_ = 0;
};

struct Range {
  int first = 0;
  int size = 0;

  [[nodiscard]] int end() const { return first + size; }
};

/// [0, total) cut into pieces of `piece`, the last of which may be shorter.
struct Split {
  int total = 0;
  int piece = 1;

  /// Cuts `total` into about `pieces` pieces, each a multiple of `unit`.
  static Split into(int total, std::int64_t pieces, int unit) {
    const auto size = static_cast<int>(ceil_div<std::int64_t>(total, std::max<std::int64_t>(pieces, 1)));
    return {total, round_up(std::max(size, 1), unit)};
  }

  [[nodiscard]] std::int64_t count() const { return ceil_div(total, piece); }

  Range operator[](std::int64_t index) const {
    const int first = static_cast<int>(index) * piece;
    return {first, std::min(piece, total - first)};
  }
};

/// Returns row `index` of an array whose rows are `stride` values apart.
template <class T>
T* row_at(T* array, std::int64_t index, std::int64_t stride) {
  return array + index * stride;
}

}  // namespace varve::cpu
