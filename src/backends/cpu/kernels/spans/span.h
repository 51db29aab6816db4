// The products of this folder have the eight groups of a span in their lanes, where a panel has a row in each
// lane. So weights are read in their own order, and need little transposing. That takes exactly eight lanes,
// and the folder is compiled only for AVX2.
//
// A *reader* goes through the adjacent spans of one format. It has:
//
// - `input_order()`, a shuffle of every 16 input codes, and `prepare(input)`, which finishes an InputSpan.
// - A constructor from the first span, the last span, and a `Storage`. It reads nothing outside those spans.
// - `next()`, which unpacks a span as far as all the input rows can share the work.
// - `scaled_dot(span, input)`, which gives `scale * dot` of ops::exact::group_term.
#pragma once

#include "backends/cpu/kernels/avx2.h"
#include "backends/cpu/kernels/group.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

static_assert(kLanes == kSpanGroups);

/// The InputGroups of a span, one in each lane.
struct InputSpan {
  Word codes[kGroupWords];
  Word magnitudes[kGroupWords];  ///< Of the codes. Only a reader that needs them sets them.
  Floats step;
  Floats sum;
  Floats half_sums[2];
};

/// What a reader has unless it says otherwise.
struct SpanReaderDefaults {
  struct Storage {};

  static HWY_INLINE Word input_order() {
    return hn::Dup128VecFromValues(kU32, 0x03020100, 0x07060504, 0x0B0A0908, 0x0F0E0D0C);
  }
  static HWY_INLINE void prepare(InputSpan& /*input*/) {}
};

template <Type kType>
constexpr int kSpanBytes = quant::block_size(kType).bytes * kSpanGroups / kBlockGroups<kType>;

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
