// Spans of Q2_0 and IQ4_NL, the formats with short blocks that experts come in. In both, a block is an f16
// scale and 16 bytes of codes.
#pragma once

#include "backends/cpu/kernels/spans/span.h"
#include "quant/plain_formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// The codes of two of a span's blocks, one in each half.
HWY_INLINE Word load_codes(const std::uint8_t* span, int lower, int upper) {
  return load_halves(span + 18 * lower + 2, span + 18 * upper + 2);
}

/// Collects the scales of four blocks from the 64 bytes at `offset`, which is 0 or 64. Blocks are two bytes
/// longer than half a vector. So block i has its scale in 16-bit field i of the lower half if i is even, and
/// of the upper half if it is odd.
HWY_INLINE Word load_scales(const std::uint8_t* span, int offset) {
  return hn::OddEven(load_word(span + offset + 32), load_word(span + offset));
}

/// Has `fetch(span)`, which brings the packed codes into their lanes, and `unpack(packed, span)`.
template <Type kType, bool kVnni>
struct PlainSpan;

template <bool kVnni>
struct PlainSpan<Type::Q2_0, kVnni> : SpanReaderDefaults {
  /// A mask takes the same field from four bytes, and those are every fourth weight.
  static HWY_INLINE Word input_order() {
    return hn::Dup128VecFromValues(kU32, 0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703);
  }

  static HWY_INLINE Words<2> fetch(const std::uint8_t* span) {
    return split_pairs(load_codes(span, 0, 2), load_codes(span, 1, 3));
  }

  /// Odd words have their codes times four, which saves two shifts in three.
  static HWY_INLINE Group unpack(const Words<2>& packed, const std::uint8_t* span) {
    // Each scale serves two lanes.
    const Word twice{_mm256_setr_epi32(0x01000100, 0x05040504, 0, 0, 0x03020302, 0x07060706, 0, 0)};
    const __m256i scales = _mm256_permutevar8x32_epi32(look_up_bytes(load_scales(span, 0), twice).raw,
                                                       _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0));
    Group group{.scale = promote_f16(_mm256_castsi256_si128(scales))};
    VARVE_UNROLLED
    for (int i = 0; i < kGroupWords; ++i)
      group.codes[i] = byte_fields(packed[i / 4], i % 4 * 2, 2, i % 2 * 2);
    return group;
  }

  static HWY_INLINE Floats scaled_dot(const Group& group, const InputSpan& input) {
    Ints dot;
    if constexpr (kVnni) {
      Ints sums[2] = {hn::Zero(kI32), hn::Zero(kI32)};
      VARVE_UNROLLED
      for (int i = 0; i < kGroupWords; ++i) add_quads_with_vnni(group.codes[i], input.codes[i], sums[i % 2]);
      dot = sums[0] + hn::ShiftRight<2>(sums[1]);
    } else {
      Shorts sums[2];
      VARVE_UNROLLED
      for (int i = 0; i < kGroupWords; ++i) {
        const Shorts pairs{_mm256_maddubs_epi16(group.codes[i].raw, input.codes[i].raw)};
        sums[i % 2] = i < 2 ? pairs : sums[i % 2] + pairs;
        make_opaque(sums[i % 2]);
      }
      dot = hn::WidenMulPairwiseAdd(kI32, sums[0] + hn::ShiftRight<2>(sums[1]), hn::Set(kI16, 1));
    }
    // The format's bias is 1.
    return group.scale * (hn::ConvertTo(kF32, dot) - input.sum);
  }
};

/// One factor of a byte product must be unsigned. With VNNI, a bias makes the levels so. Short sums would
/// overflow then, so without it the levels take the inputs' signs, and meet their magnitudes.
template <bool kVnni>
struct PlainSpan<Type::IQ4_NL, kVnni> : SpanReaderDefaults {
  static constexpr int kBias = kVnni ? 128 : 0;

  static HWY_INLINE void prepare(InputSpan& input) {
    if constexpr (kVnni) {
      input.sum *= splat(kBias);
    } else {
      VARVE_UNROLLED
      for (int i = 0; i < kGroupWords; ++i)
        input.magnitudes[i] = hn::BitCast(kU32, hn::Abs(hn::BitCast(kI8, input.codes[i])));
    }
  }

  static HWY_INLINE Words<4> fetch(const std::uint8_t* span) {
    Words<4> packed;
    VARVE_UNROLLED
    for (int i = 0; i < 4; ++i) packed.word[i] = load_codes(span, i, i + 4);
    transpose_quads(packed.word);
    return packed;
  }

  static HWY_INLINE Group unpack(const Words<4>& packed, const std::uint8_t* span) {
    const __m256i scales = _mm256_blend_epi32(load_scales(span, 0).raw, load_scales(span, 64).raw, 0xCC);
    Group group{.scale = promote_f16(_mm_blend_epi16(_mm256_castsi256_si128(scales),
                                                     _mm256_extracti128_si256(scales, 1), 0xAA))};
    look_up_nibbles(packed.word, quant::non_linear_levels(), kBias, group);
    return group;
  }

  static HWY_INLINE Floats scaled_dot(const Group& group, const InputSpan& input) {
    ByteDot<127, kGroupWords, kVnni> dot;
    VARVE_UNROLLED
    for (int i = 0; i < kGroupWords; ++i) {
      // Both nibbles of a packed word go in turn, which frees its register.
      const int word = i / 2 + i % 2 * 4;
      if constexpr (kVnni) {
        dot.add(i, group.codes[word], input.codes[word]);
      } else {
        dot.add(i, input.magnitudes[word], with_signs_of(input.codes[word], group.codes[word]));
      }
    }
    return group.scale * (kVnni ? dot.total() - input.sum : dot.total());
  }
};

/// It fetches each span a turn early. The core would otherwise fill up with work that waits for the loads.
template <Type kType, bool kVnni>
class PlainSpanReader : public PlainSpan<kType, kVnni> {
  using Span = PlainSpan<kType, kVnni>;

 public:
  HWY_INLINE PlainSpanReader(const std::uint8_t* first, const std::uint8_t* last,
                             typename Span::Storage& /*storage*/)
      : fetched_(Span::fetch(first)), span_(first), last_(last) {}

  HWY_INLINE Group next() {
    const auto packed = fetched_;
    const std::uint8_t* span = span_;
    span_ = std::min(span + kSpanBytes<kType>, last_);
    fetched_ = Span::fetch(span_);
    VARVE_UNROLLED
    for (Word& word : fetched_.word) make_opaque(word);
    return Span::unpack(packed, span);
  }

 private:
  decltype(Span::fetch(nullptr)) fetched_;
  const std::uint8_t* span_;
  const std::uint8_t* last_;
};

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
