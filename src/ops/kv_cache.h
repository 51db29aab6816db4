// Where attention layers keep what each token leaves behind.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace varve::ops {

/// The reference back end takes either; the fast ones take kF16.
enum class KvFormat : std::uint8_t { kF32, kF16 };

VARVE_PORTABLE constexpr int bytes_per_value(KvFormat format) { return format == KvFormat::kF32 ? 4 : 2; }

constexpr int kPageTokens = 64;

/// Maps each sequence's positions to pages. All layers share it. A page's unwritten cells may hold any bits.
struct PageTable {
  const std::int32_t* pages = nullptr;  ///< [sequences, pages_per_sequence]
  int pages_per_sequence = 0;

  [[nodiscard]] VARVE_PORTABLE std::int64_t page_of(int sequence, int position) const {
    return pages[std::int64_t{sequence} * pages_per_sequence + position / kPageTokens];
  }
};

/// One layer's keys and values.
struct KvCache {
  KvFormat format = KvFormat::kF16;
  int heads = 0;
  int head_width = 0;
  PageTable table;
  void* keys = nullptr;    ///< [pages, heads, kPageTokens, head_width]
  void* values = nullptr;  ///< The same.

  /// Bytes of one page of `keys`, or of `values`.
  [[nodiscard]] std::int64_t page_bytes() const {
    return std::int64_t{heads} * kPageTokens * head_width * bytes_per_value(format);
  }

  /// The index of a token's first value.
  [[nodiscard]] VARVE_PORTABLE std::int64_t cell(int sequence, int position, int head) const {
    return ((table.page_of(sequence, position) * heads + head) * kPageTokens + position % kPageTokens) *
           head_width;
  }
};

/// One layer's indexer keys: one for each complete block of tokens.
struct BlockKeyCache {
  KvFormat format = KvFormat::kF16;
  int block_tokens = 0;  ///< Divides kPageTokens.
  int width = 0;
  PageTable table;
  void* keys = nullptr;  ///< [pages, kPageTokens / block_tokens, width]

  [[nodiscard]] std::int64_t page_bytes() const {
    return std::int64_t{kPageTokens} / block_tokens * width * bytes_per_value(format);
  }

  /// The index of a block's first value.
  [[nodiscard]] VARVE_PORTABLE std::int64_t cell(int sequence, int block) const {
    const int position = block * block_tokens;
    return (table.page_of(sequence, position) * kPageTokens + position % kPageTokens) / block_tokens * width;
  }
};

}  // namespace varve::ops
