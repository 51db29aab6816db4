#include "engine/kv/host_pool.h"

#include <algorithm>
#include <limits>

#include "ops/pinning.h"
#include "platform/memory.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

constexpr std::int64_t kSegmentBytes = 32 << 20;

}  // namespace

HostPagePool::HostPagePool(ops::Backend& backend, std::int64_t page_bytes, std::int64_t budget_bytes,
                           std::int64_t ahead_bytes)
    : backend_(&backend),
      page_bytes_(page_bytes),
      size_(static_cast<int>(
          std::min<std::int64_t>(budget_bytes / page_bytes, std::numeric_limits<int>::max() / 2))),
      ahead_bytes_(backend.is_host() ? 0 : ahead_bytes) {}

HostPagePool::~HostPagePool() {
  try {
    if (!segments_.empty()) backend_->finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a device that has failed copies no more
  }
}

HostPage HostPagePool::take() {
  if (free_.empty() && allocated_ < size_) grow();
  if (free_.empty()) return {nullptr, {this}};
  std::byte* page = free_.back();
  free_.pop_back();
  return {page, {this}};
}

/// There is then a segment for now, and `ahead_bytes_` for later.
void HostPagePool::prepare_segments() {
  const std::int64_t pages = std::max<std::int64_t>(kSegmentBytes / page_bytes_, 1);
  while (allocated_ + prepared_ < size_ && prepared_ < pages + ahead_bytes_ / page_bytes_) {
    const auto count = static_cast<int>(std::min<std::int64_t>(pages, size_ - allocated_ - prepared_));
    const std::int64_t bytes = round_up(count * page_bytes_, ops::kPinPageBytes);
    const bool is_ahead = ahead_bytes_ > 0;
    next_segments_.push_back(std::async(is_ahead ? std::launch::async : std::launch::deferred, [=] {
      Segment segment{ops::allocate_pageable(bytes), static_cast<std::size_t>(bytes), count};
      platform::prefer_huge_pages(segment.memory.get(), bytes);
      platform::keep_from_child_processes(segment.memory.get(), bytes);
      if (is_ahead) std::fill_n(segment.memory.get(), bytes, std::byte{});
      return segment;
    }));
    prepared_ += count;
  }
}

void HostPagePool::pin(Segment& segment) {
  if (backend_->is_host()) return;
  if (segments_.size() == 1) headroom_ = ops::try_staging(*backend_, ops::kPinHeadroom);
  if (headroom_) segment.pin = backend_->copy_stream()->pin({segment.memory.get(), segment.bytes});
  if (!segment.pin) headroom_.reset();
}

void HostPagePool::grow() try {
  prepare_segments();
  std::future<Segment> next = std::move(next_segments_.front());
  next_segments_.pop_front();
  Segment& segment = segments_.emplace_back(next.get());
  prepared_ -= segment.pages;
  allocated_ += segment.pages;
  free_.reserve(allocated_);  // Giving a page back must not throw.
  for (int index = segment.pages - 1; index >= 0; --index)
    free_.push_back(segment.memory.get() + index * page_bytes_);
  pin(segment);
} catch (const Error& error) {
  if (error.kind() != Error::Kind::kOutOfMemory) throw;
  size_ = allocated_;
  next_segments_.clear();
}

}  // namespace varve::engine
