#include "engine/kv/page_pool.h"

#include <algorithm>
#include <utility>

namespace varve::engine {

PagePool::PagePool(KvDevice& device, int device_pages, std::int64_t host_bytes)
    : device_(&device),
      page_bytes_(device.page_bytes()),
      // A turn of a chat saves two checkpoints.
      host_(device.backend(), page_bytes_, host_bytes, 2 * (device.slot_bytes() + page_bytes_)),
      occupants_(device_pages),
      limit_(device_pages) {}

KvPageRef PagePool::make_page() {
  return {new KvPage{.released_at = ++clock_}, [this](KvPage* page) {
            free_device_page(*page);
            delete page;
          }};
}

KvPageRef PagePool::allocate() {
  KvPageRef page = make_page();
  return assign_device_page(*page) ? page : nullptr;
}

KvPageRef PagePool::allocate_copy(const std::byte* host) {
  KvPageRef page = make_page();
  if (assign_device_page(*page)) {
    device_->upload_page(page->device_page, std::span(host, page_bytes_));
    return page;
  }
  page->host_page = take_host_page();
  if (!page->host_page) return nullptr;
  device_->finish();  // A queued copy may still use that host page.
  std::copy_n(host, page_bytes_, page->host_page.get());
  return page;
}

bool PagePool::swap_in(KvPage& page) {
  if (page.device_page != KvPage::kOnHost) return true;
  if (!assign_device_page(page)) return false;
  device_->upload_page(page.device_page, std::span(page.host_page.get(), page_bytes_));
  page.host_page.reset();
  return true;
}

std::shared_ptr<Checkpoint> PagePool::allocate_checkpoint() {
  const int count = Checkpoint::state_pages(device_->slot_bytes(), page_bytes_);
  if (count > host_pages()) return nullptr;
  auto checkpoint = std::make_shared<Checkpoint>();
  while (std::ssize(checkpoint->state) < count) {
    if (!checkpoint->state.emplace_back(take_host_page())) return nullptr;
  }
  return checkpoint;
}

HostPage PagePool::take_host_page() {
  HostPage page = host_.take();
  while (!page && prefix_cache_.evict()) page = host_.take();
  return page;
}

void PagePool::release(KvPage& page) {
  held_ -= --page.holders == 0 ? 1 : 0;
  page.released_at = ++clock_;
}

void PagePool::swap_out_idle(std::span<const KvPageRef> wanted) {
  std::vector<bool> stays(occupants_.size());
  for (const KvPageRef& page : wanted) {
    if (page->device_page != KvPage::kOnHost)
      stays[page->device_page] = page->device_page <= held_ + std::ssize(wanted);
  }
  for (int index = extent_ - 1; index >= 0; --index) {
    KvPage* page = occupants_[index];
    if (page != nullptr && page->holders == 0 && !stays[index] && !swap_out(*page)) break;
  }
}

void PagePool::download(const KvPage& page, std::byte* host) {
  if (page.device_page != KvPage::kOnHost)
    return device_->download_page(page.device_page, std::span(host, page_bytes_));
  device_->finish();  // The page may still be on its way to the host.
  std::copy_n(page.host_page.get(), page_bytes_, host);
}

bool PagePool::assign_device_page(KvPage& page) {
  const std::span allowed = std::span(occupants_).first(limit_);
  auto free = std::ranges::find(allowed, nullptr);
  for (; free == allowed.end(); free = std::ranges::find(allowed, nullptr)) {
    if (allowed.empty()) return false;
    KvPage& oldest = **std::ranges::min_element(
        allowed, {}, [](const KvPage* other) { return std::pair(other->holders > 0, other->released_at); });
    if (oldest.holders > 0 || (!swap_out(oldest) && !prefix_cache_.evict())) return false;
  }
  *free = &page;
  page.device_page = static_cast<int>(free - allowed.begin());
  if (page.device_page >= extent_) device_->claim_pages(extent_ = page.device_page + 1);
  return true;
}

void PagePool::free_device_page(KvPage& page) {
  if (page.device_page == KvPage::kOnHost) return;
  occupants_[std::exchange(page.device_page, KvPage::kOnHost)] = nullptr;
  while (extent_ > 0 && occupants_[extent_ - 1] == nullptr) --extent_;
}

bool PagePool::swap_out(KvPage& page) {
  HostPage host_page = host_.take();
  if (!host_page) return false;
  download(page, host_page.get());
  page.host_page = std::move(host_page);
  free_device_page(page);
  return true;
}

}  // namespace varve::engine
