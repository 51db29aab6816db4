// A wave's copies of weights from global to shared memory, several batches deep.
#pragma once

#include "backends/gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET::wave {

VARVE_DEVICE int offset_in_piece(const std::uint8_t* at) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(at) % kCopyBytes);
}

/// Starts to copy the aligned pieces around `bytes` at `source`, the first to `stage`, as one of `lanes`
/// threads.
VARVE_DEVICE void copy_pieces(std::uint8_t* stage, const std::uint8_t* source, int bytes, int lane,
                              int lanes) {
  const int offset = offset_in_piece(source);
  const int stride = lanes * kCopyBytes;
  if constexpr (kCopiesInBackground) {
    for (int at = lane * kCopyBytes; at < offset + bytes; at += stride)
      copy_async(stage + at, source - offset + at);
  } else {
    // A store waits for its load, so several loads go first. Those past the end repeat the first piece.
    constexpr int kBatch = 4;
    for (int first = lane * kCopyBytes; first < offset + bytes; first += kBatch * stride) {
      const auto at = [&](int i) { return first + i * stride < offset + bytes ? first + i * stride : first; };
      Piece pieces[kBatch];
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) pieces[i] = *reinterpret_cast<const Piece*>(source - offset + at(i));
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) *reinterpret_cast<Piece*>(stage + at(i)) = pieces[i];
    }
  }
}

constexpr int kMostQueueDepth = kCopiesInBackground ? 2 : 1;

/// A CopyQueue's own shared memory.
struct QueueMemory {
  std::uint64_t arrivals[kMostQueueDepth];
};

}  // namespace varve::gpu::VARVE_TARGET::wave

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "backends/gpu/wave/cuda/hopper_queue.h"
#else

namespace varve::gpu::VARVE_TARGET::wave {

/// A ring of `depth` batches, all of which are started before the first is awaited. A batch has 2 to the
/// power of `span_bits` spans, each of which has its share of adjacent lanes. The whole wave makes every
/// call.
class CopyQueue {
 public:
  VARVE_DEVICE CopyQueue(QueueMemory& /*memory*/, int depth, int span_bits)
      : depth_(depth), span_bits_(span_bits) {}

  /// Orders the thread's stores to shared memory before the copies that start after the next barrier.
  VARVE_DEVICE static void order_stores() {}

  /// Each lane names its span, which may be empty. It is copied as by `copy_pieces`.
  VARVE_DEVICE void start(int /*slot*/, std::uint8_t* stage, const std::uint8_t* source, int bytes) const {
    const int lanes = kLanes >> afresh(span_bits_);
    if (bytes > 0) copy_pieces(stage, source, bytes, lane() & (lanes - 1), lanes);
    commit_copies();
  }

  /// Stands for a batch that is not needed, and will never be awaited.
  VARVE_DEVICE static void skip() { commit_copies(); }

  /// Waits for the first batch while it is the only one. It must still be awaited.
  VARVE_DEVICE static void peek() { await_copies<0>(); }

  /// Waits for the oldest batch.
  VARVE_DEVICE void await(int /*slot*/) const {
    static_assert(kMostQueueDepth <= 2);
    if (depth_ == 1) {
      await_copies<0>();
    } else {
      await_copies<1>();
    }
    sync_wave();
  }

 private:
  int depth_;
  int span_bits_;
};

}  // namespace varve::gpu::VARVE_TARGET::wave

#endif
