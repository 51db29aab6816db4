// What every quantised format unpacks to, and the bit work that the formats share.
#pragma once

#include <cstdint>

#include "base/half.h"
#include "base/portable.h"
#include "quant/type.h"

namespace varve::quant {

constexpr int kGroupValues = 32;
constexpr int kGroupWords = kGroupValues / 4;

/// 32 consecutive weights as small integers, ready for integer dot products. With h = i / 16, weight i is
///
///   scale * steps[h] * (code(i) - Format::kBias) - min * min_steps[h]
struct Group {
  std::uint32_t codes[kGroupWords] = {};  ///< Signed bytes, in the order of the weights.
  float scale = 0;
  int steps[2] = {1, 1};
  float min = 0;
  int min_steps[2] = {1, 1};

  [[nodiscard]] VARVE_PORTABLE int code(int i) const {
    return static_cast<std::int8_t>(codes[i / 4] >> (i % 4 * 8));
  }
};

/// What a format says about itself. Each one adds `static Group unpack(block, group in the block, code
/// book)`.
template <Type kTypeOf, int kBiasOf = 0, bool kHasMinOf = false>
struct FormatTraits {
  static constexpr Type kType = kTypeOf;
  static constexpr int kBias = kBiasOf;
  static constexpr bool kHasMin = kHasMinOf;
  static constexpr int kBlockValues = block_size(kType).values;
  static constexpr int kBlockBytes = block_size(kType).bytes;
};

/// Defined for every type in quant/formats.h.
template <Type kType>
struct Format;

/// Bits [first, first + count) of x.
VARVE_PORTABLE constexpr std::uint32_t bits(std::uint32_t x, int first, int count) {
  return (x >> first) & ((1U << count) - 1);
}

VARVE_PORTABLE std::uint32_t rotate_right(std::uint32_t x, int count) {
#ifdef __CUDA_ARCH__
  return __funnelshift_r(x, x, count);
#else
  return x >> (count & 31) | x << (-count & 31);
#endif
}

/// The same field of each of the word's four bytes.
VARVE_PORTABLE constexpr std::uint32_t byte_fields(std::uint32_t word, int first, int count) {
  return (word >> first) & (((1U << count) - 1) * 0x01010101U);
}

/// The low four bits of x, one in each byte.
VARVE_PORTABLE constexpr std::uint32_t spread_bits(std::uint32_t x) {
  return ((x & 15U) * 0x00204081U) & 0x01010101U;
}

/// The four pairs of bits of the byte x, one in each byte.
VARVE_PORTABLE constexpr std::uint32_t spread_pairs(std::uint32_t x) {
  return (((x * 0x1001U) & 0x000F000FU) * 0x41U) & 0x03030303U;
}

#ifdef __CUDA_ARCH__
/// Byte i of the result is the byte of (low, high) that nibble i of `picks` names; or, if that nibble's top
/// bit is set, all copies of that byte's top bit.
VARVE_PORTABLE std::uint32_t permute(std::uint32_t low, std::uint32_t high, std::uint32_t picks) {
  std::uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(picks));
  return result;
}
#endif

/// Byte `low_index` of `low`, and above it byte `high_index` of `high`, whose bytes are below 128.
VARVE_PORTABLE std::uint32_t join_bytes(std::uint32_t low, int low_index, std::uint32_t high,
                                        int high_index) {
#ifdef __CUDA_ARCH__
  return permute(low, high, 0xCC40 + 0x10 * high_index + low_index);
#else
  return bits(low, 8 * low_index, 8) | bits(high, 8 * high_index, 8) << 8;
#endif
}

/// `spread_pairs` of byte `index` of a word. The masks serve all four of its bytes.
VARVE_PORTABLE std::uint32_t spread_pairs(std::uint32_t word, int index) {
#ifdef __CUDA_ARCH__
  const std::uint32_t nibbles =
      permute(byte_fields(word, 0, 4), byte_fields(word, 4, 4), 0x8480 + 0x0101 * index);
  return (nibbles * 0x41U) & 0x03030303U;
#else
  return spread_pairs(bits(word, 8 * index, 8));
#endif
}

VARVE_PORTABLE std::uint32_t low_bytes(std::uint32_t a, std::uint32_t b, std::uint32_t c, std::uint32_t d) {
#ifdef __CUDA_ARCH__
  return permute(permute(a, b, 0x40), permute(c, d, 0x40), 0x5410);
#else
  return (a & 255U) | (b & 255U) << 8 | (c & 255U) << 16 | d << 24;
#endif
}

/// Reads a value from an address that is a multiple of its size.
template <class T>
VARVE_PORTABLE T load(const std::uint8_t* at) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(at);
#else
  T value;
  __builtin_memcpy(&value, at, sizeof(T));
  return value;
#endif
}

VARVE_PORTABLE std::uint32_t load_u16(const std::uint8_t* at) { return load<std::uint16_t>(at); }
VARVE_PORTABLE float load_f16(const std::uint8_t* at) { return from_f16(load<std::uint16_t>(at)); }

template <int kCount, int kAlignment = 4>
struct alignas(kAlignment) Words {
  std::uint32_t word[kCount];

  VARVE_PORTABLE std::uint32_t operator[](int i) const { return word[i]; }
  [[nodiscard]] VARVE_PORTABLE std::uint32_t byte(int i) const {
    return join_bytes(word[i / 4], i % 4, 0, 0);
  }
};

/// Reads words from an address that is a multiple of `kAlignment`.
/// A GPU loads only aligned words, so below an alignment of 4 it touches up to 4 bytes on either side.
template <int kCount, int kAlignment>
VARVE_PORTABLE Words<kCount> load_words(const std::uint8_t* at) {
  Words<kCount> words;
#ifdef __CUDA_ARCH__
  if constexpr (kAlignment >= 4) {
    const auto aligned = load<Words<kCount, kAlignment>>(at);
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) words.word[i] = aligned[i];
  } else {
    const auto offset = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(at) % 4);
    const auto around = load<Words<kCount + 1>>(at - offset);
    VARVE_UNROLL
    for (int i = 0; i < kCount; ++i) words.word[i] = __funnelshift_r(around[i], around[i + 1], 8 * offset);
  }
#else
  __builtin_memcpy(&words, at, sizeof(words));
#endif
  return words;
}

/// A few bytes at an even address, which are wanted one by one. Read in pairs, they need no aligning.
template <int kCount>
class Bytes {
 public:
  VARVE_PORTABLE explicit Bytes(const std::uint8_t* at) {
    VARVE_UNROLL
    for (int i = 0; i < kCount / 2; ++i) pairs_[i] = load_u16(at + 2 * i);
  }

  [[nodiscard]] VARVE_PORTABLE std::uint32_t byte(int i) const { return joined(i, 0); }
  /// Bytes 2 i and 2 i + 1.
  [[nodiscard]] VARVE_PORTABLE std::uint32_t pair(int i) const { return pairs_[i]; }
  /// Byte i, and above it byte i mod 4 of `high`, whose bytes are below 128.
  [[nodiscard]] VARVE_PORTABLE std::uint32_t joined(int i, std::uint32_t high) const {
    return join_bytes(pairs_[i / 2], i % 2, high, i % 4);
  }

 private:
  std::uint32_t pairs_[kCount / 2] = {};
};

/// Fills a group from 16 bytes whose low nibbles are values 0 to 15 and whose high nibbles are 16 to 31.
VARVE_PORTABLE void split_nibbles(const Words<4>& packed, Group& group) {
  VARVE_UNROLL
  for (int i = 0; i < kGroupWords; ++i) group.codes[i] = byte_fields(packed[i % 4], i / 4 * 4, 4);
}

/// The same, but each nibble picks one of the 16 bytes of `table`.
VARVE_PORTABLE void look_up_nibbles(const Words<4>& packed, const Words<4>& table, Group& group) {
#ifdef __CUDA_ARCH__
  // A byte permute picks among 8 bytes, so look in both halves of the table and let each nibble's top bit
  // choose.
  // A permute takes only one constant. The compiler would load the other anew for each, unless it seems to
  // depend on the thread, whose z is always 0.
  const std::uint32_t lowest = table[0] + threadIdx.z;
  const std::uint32_t third = table[2] + threadIdx.z;
  VARVE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t index = packed[i] & 0x77777777U;
    const std::uint32_t half = 0x32103210U | ((packed[i] & 0x88888888U) >> 1);
    const auto pick = [&](int shift) {
      return permute(permute(lowest, table[1], index >> shift), permute(third, table[3], index >> shift),
                     half >> shift);
    };
    const std::uint32_t first = pick(0);
    const std::uint32_t second = pick(16);
    group.codes[i] = permute(first, second, 0x6420);
    group.codes[i + 4] = permute(first, second, 0x7531);
  }
#else
  for (int i = 0; i < kGroupValues; ++i) {
    const auto nibble = static_cast<int>(bits(packed.byte(i % 16), i / 16 * 4, 4));
    group.codes[i / 4] |= table.byte(nibble) << (i % 4 * 8);
  }
#endif
}

}  // namespace varve::quant
