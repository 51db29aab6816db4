#pragma once

#include <cstdint>
#include <span>

#include "engine/offload/expert_store.h"

namespace varve::engine {

/// An expert, and where in the pool it is to go.
struct ExpertUpload {
  int layer = 0;
  int expert = 0;
  std::int32_t offset = 0;
};

/// Queues experts on the copy stream. Experts that are not pinned go through a staging ring of two halves:
/// one is filled while the other crosses PCIe.
class ExpertUploader {
 public:
  /// Returns the size of the staging ring.
  static std::int64_t ring_bytes(const ExpertShape& shape) { return 2 * kHalfBlobs * shape.largest_blob(); }

  /// The arguments must outlive this object.
  ExpertUploader(const ExpertStore& store, const ExpertShape& shape, ops::Backend& gpu, std::byte* pool);

  /// Fills the ring on `threads`, or on the calling thread if that is null.
  void send(std::span<const ExpertUpload> uploads, ThreadPool* threads);

  /// Times copies to the start of the pool, which they overwrite.
  double measure_bytes_per_second(std::int64_t pool_bytes);

  /// Each copy is preceded by this share of its own size, to stand for a slower link.
  float padding = 0;

 private:
  static constexpr std::int64_t kHalfBlobs = 16;

  void copy(std::byte* to, const std::byte* from, std::int64_t bytes);
  void send_staged(std::span<const ExpertUpload> uploads, ThreadPool* threads);
  [[nodiscard]] std::byte* target(const ExpertUpload& upload) const {
    return pool_ + std::int64_t{upload.offset} * ops::kOffsetBytes;
  }

  const ExpertStore* store_;
  const ExpertShape* shape_;
  ops::CopyStream* copy_stream_;
  std::byte* pool_;
  ops::Buffer ring_;
  int half_ = 0;
};

}  // namespace varve::engine
