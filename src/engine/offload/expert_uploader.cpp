#include "engine/offload/expert_uploader.h"

#include <algorithm>

#include "engine/device/copy_speed.h"

namespace varve::engine {

ExpertUploader::ExpertUploader(const ExpertStore& store, const ExpertShape& shape, ops::Backend& gpu,
                               std::byte* pool)
    : store_(&store),
      shape_(&shape),
      copy_stream_(gpu.copy_stream()),
      pool_(pool),
      ring_(gpu.allocate_staging(ring_bytes(shape))) {}

void ExpertUploader::copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
  for (auto left = static_cast<std::int64_t>(padding * static_cast<float>(bytes)); left > 0; left -= bytes)
    copy_stream_->send(to, from, std::min(left, bytes));
  copy_stream_->send(to, from, bytes);
}

void ExpertUploader::send(std::span<const ExpertUpload> uploads, ThreadPool* threads) {
  std::vector<ExpertUpload> unpinned;
  for (std::size_t i = 0; i < uploads.size();) {
    const ExpertUpload& first = uploads[i++];
    if (store_->pinned(first.layer) == nullptr) {
      store_->request(first.layer, first.expert);
      unpinned.push_back(first);
      continue;
    }
    // Blobs that are adjacent on both the host and the GPU go as one copy.
    const std::int64_t bytes = shape_->blob_bytes[first.layer];
    int count = 1;
    const auto continues = [&](const ExpertUpload& next) {
      return next.layer == first.layer && next.expert == first.expert + count &&
             target(next) == target(first) + count * bytes;
    };
    for (; i < uploads.size() && continues(uploads[i]); ++i) ++count;
    copy(target(first), store_->blobs(first.layer) + first.expert * bytes, count * bytes);
  }
  if (unpinned.size() < uploads.size()) copy_stream_->flush();
  for (std::span<const ExpertUpload> rest = unpinned; !rest.empty();) {
    const auto batch = rest.first(std::min<std::size_t>(rest.size(), kHalfBlobs));
    send_staged(batch, threads);
    rest = rest.subspan(batch.size());
  }
}

void ExpertUploader::send_staged(std::span<const ExpertUpload> uploads, ThreadPool* threads) {
  const std::int64_t stride = shape_->largest_blob();
  std::byte* half = ring_.get() + (half_ ^= 1) * kHalfBlobs * stride;
  const auto stage = [&](std::int64_t i) {
    store_->copy(uploads[i].layer, uploads[i].expert, half + i * stride);
  };
  if (threads != nullptr) {
    threads->try_each(std::ssize(uploads), stage);
  } else {
    for (int i = 0; i < std::ssize(uploads); ++i) stage(i);
  }
  copy_stream_->finish();  // Frees the other half.
  for (int i = 0; i < std::ssize(uploads); ++i) {
    copy(target(uploads[i]), half + i * stride, shape_->blob_bytes[uploads[i].layer]);
  }
  copy_stream_->flush();
}

double ExpertUploader::measure_bytes_per_second(std::int64_t pool_bytes) {
  return measure_copies(*copy_stream_, pool_,
                        std::span(ring_.get(), std::min(ring_bytes(*shape_), pool_bytes)));
}

}  // namespace varve::engine
