// Weights keep their file's layout, in which most blocks are only 2-byte aligned. So they reach shared memory
// as whole aligned pieces, a row keeping its offset within the first piece, and are unpacked from there.
#pragma once

#include <span>

#include "gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {

/// Room for `bytes` of a row at any offset, and for the word that quant::load_words may touch after it.
/// It is an odd number of pieces, which spreads adjacent rows over the banks.
constexpr int staged_pitch(int bytes) {
  return (ceil_div(bytes + 18, wave::kCopyBytes) | 1) * wave::kCopyBytes;
}

VARVE_DEVICE int offset_in_piece(const std::uint8_t* at) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(at) % wave::kCopyBytes);
}

/// Starts the copy of `bytes` at `source` to `stage + offset_in_piece(source)`, as one of `lanes` threads.
VARVE_DEVICE void stage_bytes(std::uint8_t* stage, const std::uint8_t* source, int bytes, int lane,
                              int lanes) {
  const int offset = offset_in_piece(source);
  const int stride = lanes * wave::kCopyBytes;
  if constexpr (wave::kCopiesInBackground) {
    for (int at = lane * wave::kCopyBytes; at < offset + bytes; at += stride) {
      wave::copy_async(stage + at, source - offset + at);
    }
  } else {
    // A store waits for its load, so several loads go first. Those past the end repeat the first piece.
    constexpr int kBatch = 4;
    for (int first = lane * wave::kCopyBytes; first < offset + bytes; first += kBatch * stride) {
      const auto at = [&](int i) { return first + i * stride < offset + bytes ? first + i * stride : first; };
      wave::Piece pieces[kBatch];
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i)
        pieces[i] = *reinterpret_cast<const wave::Piece*>(source - offset + at(i));
      VARVE_UNROLL
      for (int i = 0; i < kBatch; ++i) *reinterpret_cast<wave::Piece*>(stage + at(i)) = pieces[i];
    }
  }
}

/// A code book in global memory.
struct Book {
  const std::uint8_t* entries = nullptr;
  int bytes = 0;

  static Book from(std::span<const std::uint32_t> words) {
    return {reinterpret_cast<const std::uint8_t*>(words.data()), static_cast<int>(words.size_bytes())};
  }

  /// The whole block starts to copy it to shared memory, where scattered reads are quick.
  VARVE_DEVICE const std::uint32_t* stage(std::uint8_t* to) const {
    stage_bytes(to, entries, bytes, wave::thread(), wave::threads());
    return reinterpret_cast<const std::uint32_t*>(to);
  }
};

}  // namespace varve::gpu::VARVE_TARGET
