#include "backends/cpu/workspace.h"

#include <gtest/gtest.h>

#include <vector>

#include "backends/cpu/backend.h"

namespace varve::test::workspace {
namespace {

TEST(WorkspaceTest, AStreamStartsAtEveryTaskThatWasNotPrefetchedFor) {
  for (const int threads : {1, 3}) {
    ThreadPool pool(threads);
    const auto memory = cpu::make_backend(pool);
    cpu::Workspace workspace(pool, *memory);
    for (const int tasks : {1, 2, 50, 50}) {
      // Each thread has the task that its last one prefetched for.
      std::vector<std::int64_t> prefetched(pool.threads(), -1);
      workspace.run_products(
          ops::RowKind::kDecode, tasks, [&](std::int64_t task, int thread, cpu::StreamPlace place) {
            EXPECT_EQ(place.starts, prefetched[thread] != task) << "task " << task << " of " << tasks;
            prefetched[thread] = place.continues ? task + 1 : -1;
          });
    }
  }
}

}  // namespace
}  // namespace varve::test::workspace
