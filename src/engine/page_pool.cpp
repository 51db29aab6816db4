#include "engine/page_pool.h"

#include <algorithm>
#include <format>
#include <functional>
#include <numeric>

#include "model/capacity.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

void move_last(std::vector<std::int32_t>& from, std::vector<std::int32_t>& to) {
  to.push_back(from.back());
  from.pop_back();
}

}  // namespace

PagePool::PagePool(int pages, int sequences, int pages_per_sequence)
    : pages_per_sequence_(pages_per_sequence), free_(pages), tables_(sequences) {
  std::iota(free_.rbegin(), free_.rend(), 0);
  for (std::vector<std::int32_t>& table : tables_) table.reserve(pages_per_sequence);
}

void PagePool::resize(int sequence, int tokens) {
  std::vector<std::int32_t>& table = tables_[sequence];
  const int wanted = model::pages_for(tokens);
  const int most = std::min(static_cast<int>(table.size()) + free_pages(), pages_per_sequence_);
  if (wanted > most) {
    throw Error(std::format("the KV cache has room for {} tokens, not {}", most * ops::kPageTokens, tokens),
                "use a larger --context", Error::Kind::kContextFull);
  }
  while (std::ssize(table) < wanted) {
    move_last(free_, table);
    extent_ = std::max(extent_, table.back() + 1);
  }
  if (std::ssize(table) == wanted) return;
  while (std::ssize(table) > wanted) move_last(table, free_);
  std::ranges::sort(free_, std::greater());
  extent_ = 0;
  for (const std::vector<std::int32_t>& held : tables_) {
    if (!held.empty()) extent_ = std::max(extent_, std::ranges::max(held) + 1);
  }
}

}  // namespace varve::engine
