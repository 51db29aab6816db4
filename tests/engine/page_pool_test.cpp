#include "engine/page_pool.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <set>

#include "model/capacity.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

std::vector<std::int32_t> pages_of(const PagePool& pool, int sequence) {
  return {pool.pages(sequence).begin(), pool.pages(sequence).end()};
}

RC_GTEST_PROP(PagePool, NeverSharesLosesOrMovesAPage, ()) {
  const int pages = *rc::gen::inRange(1, 20);
  const int sequences = *rc::gen::inRange(1, 5);
  const int per_sequence = *rc::gen::inRange(1, 12);
  PagePool pool(pages, sequences, per_sequence);

  for (int change = 0; change < 40; ++change) {
    const int sequence = *rc::gen::inRange(0, sequences);
    const int tokens = *rc::gen::inRange(0, 13 * ops::kPageTokens);
    const std::vector<std::int32_t> before = pages_of(pool, sequence);
    const int wanted = model::pages_for(tokens);
    if (wanted > per_sequence || wanted > std::ssize(before) + pool.free_pages()) {
      RC_ASSERT_THROWS_AS(pool.resize(sequence, tokens), Error);
      RC_ASSERT(pages_of(pool, sequence) == before);
      continue;
    }
    pool.resize(sequence, tokens);
    const std::vector<std::int32_t> after = pages_of(pool, sequence);
    RC_ASSERT(std::ssize(after) == wanted);
    RC_ASSERT(
        std::equal(after.begin(), after.begin() + std::min(after.size(), before.size()), before.begin()));

    std::set<std::int32_t> held;
    for (int other = 0; other < sequences; ++other) {
      for (const std::int32_t page : pool.pages(other))
        RC_ASSERT(page >= 0 && page < pages && held.insert(page).second);
    }
    RC_ASSERT(std::ssize(held) + pool.free_pages() == pages);
    RC_ASSERT(pool.extent() == (held.empty() ? 0 : *held.rbegin() + 1));
  }
}

}  // namespace
}  // namespace varve::engine
