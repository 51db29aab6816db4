#include "backends/cpu/workspace.h"

#include <bit>

namespace varve::cpu {

void* Workspace::take_bytes(std::size_t bytes) {
  if (taken_ == slots_.size()) slots_.emplace_back();
  Slot& slot = slots_[taken_++];
  if (bytes > slot.bytes) {
    // Room to grow costs nothing until it is touched.
    slot = {memory_.allocate(std::bit_ceil(bytes)), std::bit_ceil(bytes)};
  }
  return slot.buffer.get();
}

void Workspace::for_each_row(int rows, FunctionRef<void(int)> work) const {
  const Split split{rows, ops::kMaxDecodeRun};
  pool_.for_each(split.count(), [&](std::int64_t task, int) {
    for (int row = split[task].first; row < split[task].end(); ++row) work(row);
  });
}

void Workspace::run_products(ops::RowKind kind, std::int64_t tasks,
                             FunctionRef<void(std::int64_t, int, StreamPlace)> work) {
  if (kind == ops::RowKind::kPrefill) {
    return pool_.for_each(tasks, [&](std::int64_t task, int thread) { work(task, thread, {}); });
  }
  const std::uint64_t job = ++jobs_;
  pool_.stream(tasks, [job, work, threads = expected_.data()](std::int64_t task, int thread, bool continues) {
    Expected& expected = threads[thread];
    const bool starts = expected.job != job || expected.task != task;
    expected = continues ? Expected{job, task + 1} : Expected{};
    work(task, thread, {starts, continues});
  });
}

}  // namespace varve::cpu
