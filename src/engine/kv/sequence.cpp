#include "engine/kv/sequence.h"

#include <algorithm>
#include <utility>

namespace varve::engine {

int Sequence::idle_pages() const {
  const auto is_idle = [](const KvPageRef& page) { return page->holders == 0; };
  return holds_pages_ ? 0 : static_cast<int>(std::ranges::count_if(pages_, is_idle));
}

bool Sequence::reserve(int size) {
  const std::size_t wanted = std::max<std::size_t>(model::pages_for(size), pages_.size());
  const std::size_t mapped = page_table_.size();
  if (mapped == wanted) return true;
  if (!std::exchange(holds_pages_, true)) {
    for (const KvPageRef& page : pages_) pool_->hold(*page);
  }
  while (page_table_.size() < wanted) {
    if (page_table_.size() == pages_.size()) {
      KvPageRef added = pool_->allocate();
      if (!added) break;
      pool_->hold(*pages_.emplace_back(std::move(added)));
    }
    KvPage& page = *pages_[page_table_.size()];
    if (!pool_->swap_in(page)) break;
    page_table_.push_back(page.device_page);
  }
  if (const auto added = std::span(page_table_).subspan(mapped); !added.empty())
    pool_->device().write_page_table(index_, static_cast<int>(mapped), added);
  pool_->device().finish();
  return page_table_.size() == wanted;
}

void Sequence::release_pages() {
  page_table_.clear();
  if (!std::exchange(holds_pages_, false)) return;
  // The first pages are the likeliest to be shared, so they are the last to be swapped out.
  std::for_each(pages_.rbegin(), pages_.rend(), [&](const KvPageRef& page) { pool_->release(*page); });
}

void Sequence::clear() {
  release_pages();
  pages_.clear();
  tokens.clear();
  mtp_length = 0;
  uncommitted = 0;
}

/// Cuts a piece of the state slot where the checkpoint's host pages end.
template <class Copy>
void Sequence::for_each_part(const Checkpoint& checkpoint, model::SlotPiece piece, const Copy& copy) const {
  const std::int64_t page_bytes = pool_->page_bytes();
  for (std::int64_t offset = piece.offset, end = offset + piece.bytes; offset < end;) {
    const std::int64_t bytes = std::min(end - offset, page_bytes - offset % page_bytes);
    copy(offset, std::span(checkpoint.state[1 + offset / page_bytes].get() + offset % page_bytes, bytes));
    offset += bytes;
  }
}

void Sequence::copy_state(Checkpoint& checkpoint, model::SlotPiece piece) {
  for_each_part(checkpoint, piece, [&](std::int64_t offset, std::span<std::byte> host) {
    pool_->device().download_slot(index_, offset, host);
  });
}

void Sequence::seal(Checkpoint& checkpoint, int size) {
  const int sealed = Checkpoint::sealed_pages(size);
  checkpoint.tokens.assign(tokens.begin(), tokens.begin() + size);
  checkpoint.pages.assign(pages_.begin(), pages_.begin() + sealed);
  pool_->download(*pages_[sealed], checkpoint.state[0].get());
  pool_->device().finish();
}

bool Sequence::restore(const Checkpoint& checkpoint) {
  clear();
  KvPageRef last = pool_->allocate_copy(checkpoint.state[0].get());
  if (!last) return false;
  KvDevice& device = pool_->device();
  for_each_part(checkpoint, {0, device.slot_bytes()}, [&](std::int64_t offset, std::span<std::byte> host) {
    device.upload_slot(index_, offset, host);
  });
  device.finish();
  pages_ = checkpoint.pages;
  pages_.push_back(std::move(last));
  tokens = checkpoint.tokens;
  mtp_length = length() - 1;
  return true;
}

}  // namespace varve::engine
