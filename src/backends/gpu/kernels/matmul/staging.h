// Most weights keep their file's layout, whose blocks may be only 2-byte aligned. So they reach shared memory
// as whole aligned pieces, a row keeping its offset within the first piece, and are unpacked from there.
#pragma once

#include <algorithm>
#include <span>

#include "backends/gpu/wave/copy_queue.h"
#include "quant/book_formats.h"

namespace varve::gpu::VARVE_TARGET {

/// Room for `bytes` of a row at any offset, and for the word that quant::load_words may touch after it.
/// It is an odd number of pieces, which spreads adjacent rows over the banks.
constexpr int staged_pitch(int bytes) {
  return (ceil_div(bytes + 18, wave::kCopyBytes) | 1) * wave::kCopyBytes;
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
    wave::copy_pieces(to, entries, bytes, wave::thread(), wave::threads());
    return reinterpret_cast<const std::uint32_t*>(to);
  }
};

/// A code book in shared memory with several copies of each entry, side by side. The lanes' lookups are
/// scattered, and with a single copy three or four of them meet in a bank.
struct CopiedBook {
  Book source;
  int entry_bytes = 0;
  int stride = entry_bytes;  ///< From one entry's copies to the next one's.

  /// Takes as many copies as fit in `room`, up to one for each bank. Too few would hardly help.
  void fit(int room) {
    constexpr int kAllBanks = 128;
    for (stride = kAllBanks; stride >= kAllBanks / 2; stride /= 2) {
      if (bytes() <= room) return;
    }
    stride = entry_bytes;
  }

  [[nodiscard]] VARVE_PORTABLE int bytes() const { return source.bytes / entry_bytes * stride; }

  /// Whether `stage` leaves copies in flight.
  [[nodiscard]] VARVE_DEVICE bool is_copied_async() const {
    return source.bytes > 0 && stride == entry_bytes;
  }

  /// The whole block calls it.
  VARVE_DEVICE void stage(std::uint8_t* to) const {
    if (source.bytes == 0) return;
    if (stride == entry_bytes) {
      source.stage(to);
      return;
    }
    // The lanes write the pieces of their entries in different orders, to keep out of each other's banks.
    VARVE_UNROLL_BY(1)
    for (int entry = wave::thread(); entry * entry_bytes < source.bytes; entry += wave::threads()) {
      const std::uint8_t* from = source.entries + entry * entry_bytes;
      const auto first = quant::load<std::uint32_t>(from);
      const auto last = quant::load<std::uint32_t>(from + entry_bytes - 4);
      VARVE_UNROLL_BY(1)
      for (int done = 0; done < stride; done += wave::kCopyBytes) {
        const int at = entry * stride + ((done + entry * stride / 8) & (stride - wave::kCopyBytes));
        store_pack<4>(reinterpret_cast<std::uint32_t*>(to + at), {{first, last, first, last}});
      }
    }
  }

  /// This lane's copy of what was staged.
  [[nodiscard]] VARVE_DEVICE quant::SpacedBook staged_at(const std::uint8_t* memory) const {
    return {wave::settled_shared(memory + (wave::lane() * entry_bytes & (stride - 1))),
            static_cast<std::uint32_t>(stride)};
  }
};

}  // namespace varve::gpu::VARVE_TARGET
