// The formats whose blocks of 256 values hold indices into a code book, 4 or 8 values to an entry.
#pragma once

#include <type_traits>

#include "quant/group.h"

namespace varve::quant {

/// Negates the bytes that the low or the high four bits of the byte `signs` mark. No byte of a book is zero,
/// so nothing carries; and to negate an odd one is to flip its other bits.
template <bool kAreOdd = false>
VARVE_PORTABLE std::uint32_t with_signs(std::uint32_t magnitudes, std::uint32_t signs, bool is_high) {
#ifdef __CUDA_ARCH__
  // Copies of the byte, nine bits apart, put each of the four signs at the top of a byte.
  const std::uint32_t mask = permute(signs * (is_high ? 0x08040201U : 0x80402010U), 0, 0x89AB);
  if (kAreOdd) return magnitudes ^ (mask & 0xFEFEFEFEU);
  return (magnitudes & ~mask) | ((0x01010100U - magnitudes) & mask);
#else
  const std::uint32_t ones = spread_bits(is_high ? signs >> 4 : signs);
  return kAreOdd ? magnitudes ^ (ones * 254) : (magnitudes ^ (ones * 255)) + ones;
#endif
}

/// Seven stored signs, and the eighth that makes their count even.
VARVE_PORTABLE std::uint32_t with_parity(std::uint32_t seven) {
#ifdef __CUDA_ARCH__
  return seven + __popc(seven) % 2 * 128;
#else
  return seven | __builtin_parity(seven) << 7;
#endif
}

VARVE_PORTABLE constexpr int odd_step(std::uint32_t stored) { return static_cast<int>(2 * stored + 1); }

/// The bytes of one entry of a type's code book.
constexpr int book_entry_bytes(Type type) { return type == Type::IQ3_XXS || type == Type::IQ3_S ? 4 : 8; }

/// A code book in a GPU's shared memory, whose entries are up to 128 bytes apart. Formats take this, or a
/// pointer to a plain one.
struct SpacedBook {
  const std::uint8_t* entries = nullptr;
  std::uint32_t stride = 0;
};

template <int kWords>
VARVE_PORTABLE Words<kWords> entry_of(const SpacedBook& book, std::uint32_t index) {
  return load_words<kWords, 4 * kWords>(book.entries + index * book.stride);
}

template <int kWords>
VARVE_PORTABLE Words<kWords> entry_of(const std::uint32_t* book, std::uint32_t index) {
  return load_words<kWords, 4 * kWords>(reinterpret_cast<const std::uint8_t*>(book) + 4 * kWords * index);
}

/// The entry that byte i of `low` names, with byte i mod 4 of `high` above it if `kHasHigh`.
template <int kWords, bool kHasHigh, int kCount, class Book>
VARVE_PORTABLE Words<kWords> entry_of(const Book& book, const Bytes<kCount>& low, int i,
                                      std::uint32_t high = 0) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Book, SpacedBook>) {
    // Bit operations bound the unpacking. A dot product takes the index apart and scales it without any.
    const auto start = static_cast<std::uint32_t>(__cvta_generic_to_shared(book.entries));
    std::uint32_t at = __dp4a(low.pair(i / 2), book.stride << i % 2 * 8, start);
    if constexpr (kHasHigh) {
      const std::uint32_t indices = permute(low.pair(i / 2), high, i / 2 % 2 == 0 ? 0x5140 : 0x7160);
      const std::uint32_t factors = book.stride * 0x1000001U;
      at = i % 2 == 0 ? __dp2a_lo(factors, indices, start) : __dp2a_hi(factors, indices, start);
    }
    return load_words<kWords, 4 * kWords>(static_cast<const std::uint8_t*>(__cvta_shared_to_generic(at)));
  }
#endif
  return entry_of<kWords>(book, low.joined(i, high));
}

/// Sets the group's values 8 * eighth onwards, eight of them.
VARVE_PORTABLE void set_signed(Group& group, int eighth, const Words<2>& magnitudes, std::uint32_t signs) {
  group.codes[2 * eighth] = with_signs(magnitudes[0], signs, false);
  group.codes[2 * eighth + 1] = with_signs(magnitudes[1], signs, true);
}

/// f16 scale; then for each group 4 entries, and a word of 4 x 7 signs and a step.
template <>
struct Format<Type::IQ2_XXS> : FormatTraits<Type::IQ2_XXS> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    Group group{.scale = load_f16(block) * 0.125F};
    const auto packed = load_words<2, 2>(block + 2 + 8 * index);
    group.steps[0] = group.steps[1] = odd_step(packed[1] >> 28);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      set_signed(group, i, entry_of<2>(book, packed.byte(i)), with_parity(bits(packed[1], 7 * i, 7)));
    }
    return group;
  }
};

/// f16 scale, 32 times a 9-bit entry with 7 signs, 8 bytes of steps.
template <>
struct Format<Type::IQ2_XS> : FormatTraits<Type::IQ2_XS> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    const std::uint32_t steps = block[66 + index];
    Group group{.scale = load_f16(block) * 0.125F, .steps = {odd_step(steps & 15), odd_step(steps >> 4)}};
    const auto packed = load_words<2, 2>(block + 2 + 8 * index);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t field = packed[i / 2] >> (i % 2 * 16);
      set_signed(group, i, entry_of<2>(book, bits(field, 0, 9)), with_parity(bits(field, 9, 7)));
    }
    return group;
  }
};

/// f16 scale, 32 low bytes of entries, 32 bytes of signs, 8 of the entries' top 2 bits, 8 of steps.
template <>
struct Format<Type::IQ2_S> : FormatTraits<Type::IQ2_S> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    const std::uint32_t steps = block[74 + index];
    Group group{.scale = load_f16(block) * 0.125F, .steps = {odd_step(steps & 15), odd_step(steps >> 4)}};
    const Bytes<4> low(block + 2 + 4 * index);
    const Bytes<4> signs(block + 34 + 4 * index);
    const std::uint32_t high = spread_pairs(block[66 + index]);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) set_signed(group, i, entry_of<2, true>(book, low, i, high), signs.byte(i));
    return group;
  }
};

/// f16 scale, 64 entries; then for each group a word of 4 x 7 signs and a step.
template <>
struct Format<Type::IQ3_XXS> : FormatTraits<Type::IQ3_XXS> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    Group group{.scale = load_f16(block) * 0.25F};
    const Bytes<8> entries(block + 2 + 8 * index);
    const std::uint32_t signs = load_u16(block + 66 + 4 * index) | load_u16(block + 68 + 4 * index) << 16;
    group.steps[0] = group.steps[1] = odd_step(signs >> 28);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      set_signed(
          group, i,
          {{entry_of<1, false>(book, entries, 2 * i)[0], entry_of<1, false>(book, entries, 2 * i + 1)[0]}},
          with_parity(bits(signs, 7 * i, 7)));
    }
    return group;
  }
};

/// f16 scale, 64 low bytes of entries, 8 bytes of their ninth bits, 32 of signs, 4 of steps.
template <>
struct Format<Type::IQ3_S> : FormatTraits<Type::IQ3_S> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    Group group{.scale = load_f16(block)};
    group.steps[0] = group.steps[1] = odd_step(bits(block[106 + index / 2], 4 * (index % 2), 4));
    const Bytes<8> low(block + 2 + 8 * index);
    const std::uint32_t high = block[66 + index];
    const Bytes<4> signs(block + 74 + 4 * index);
    const auto entry = [&](int i) {
      return entry_of<1, true>(book, low, i, spread_bits(high >> (i / 4 * 4)))[0];
    };
    VARVE_UNROLL
    for (int i = 0; i < kGroupWords; ++i)
      group.codes[i] = with_signs</*kAreOdd=*/true>(entry(i), signs.byte(i / 2), i % 2 == 1);
    return group;
  }
};

/// The IQ1 formats' weights are level + 1/8 or level - 1/8, for levels -1, 0 and 1. Their book holds
/// 8 (level + 1), so that in eighths a code is the entry plus 2 or plus 0, with this bias.
constexpr int kTernaryBias = 9;

VARVE_PORTABLE void set_ternary(Group& group, int eighth, const Words<2>& entry, std::uint32_t lowered) {
  const std::uint32_t shift = lowered != 0 ? 0 : 0x02020202U;
  group.codes[2 * eighth] = entry[0] + shift;
  group.codes[2 * eighth + 1] = entry[1] + shift;
}

/// f16 scale, 32 low bytes of entries; then for each group the entries' top 3 bits, a step and a shift.
template <>
struct Format<Type::IQ1_S> : FormatTraits<Type::IQ1_S, kTernaryBias> {
  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    Group group{.scale = load_f16(block) * 0.125F};
    const auto low = load_words<1, 2>(block + 2 + 4 * index);
    const std::uint32_t high = load_u16(block + 34 + 2 * index);
    group.steps[0] = group.steps[1] = odd_step(bits(high, 12, 3));
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      set_ternary(group, i, entry_of<2>(book, low.byte(i) | bits(high, 3 * i, 3) << 8), high >> 15);
    }
    return group;
  }
};

/// 32 low bytes of entries, 16 bytes of their top 3 bits and shifts, then 4 times 4 steps and a nibble of the
/// scale.
template <>
struct Format<Type::IQ1_M> : FormatTraits<Type::IQ1_M, kTernaryBias> {
  VARVE_PORTABLE static float scale(const std::uint8_t* block) {
    const auto tail = load_words<2, 8>(block + 48);
    const std::uint32_t half =
        bits(tail[0], 12, 4) | tail[0] >> 28 << 4 | bits(tail[1], 12, 4) << 8 | tail[1] >> 28 << 12;
    return from_f16(static_cast<std::uint16_t>(half)) * 0.125F;
  }

  VARVE_PORTABLE static Group unpack(const std::uint8_t* block, int index, auto book) {
    const std::uint32_t steps = load_u16(block + 48 + 2 * (index / 2)) >> (6 * (index % 2));
    Group group{.scale = scale(block), .steps = {odd_step(bits(steps, 0, 3)), odd_step(bits(steps, 3, 3))}};
    const auto low = load_words<1, 4>(block + 4 * index);
    const std::uint32_t high = load_u16(block + 32 + 2 * index);
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      set_ternary(group, i, entry_of<2>(book, low.byte(i) | bits(high, 4 * i, 3) << 8),
                  bits(high, 4 * i + 3, 1));
    }
    return group;
  }
};

}  // namespace varve::quant
