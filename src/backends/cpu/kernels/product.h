// Products of some rows of a matrix with a tile of inputs, on the calling thread.
#pragma once

#include "backends/cpu/kernels/inputs.h"
#include "backends/cpu/kernels/lane_rows.h"
#include "ops/step.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// Matrices are best sliced at multiples of this many rows.
constexpr int slice_rows(ops::RowKind kind) { return kind == ops::RowKind::kPrefill ? 32 : 16; }

/// output[t, r] = weights[r] . inputs[t]
///
/// Decode rows follow ops/exact_expert.h. No output depends on the other rows of the weights or the
/// inputs.
struct Product {
  ops::RowKind kind = ops::RowKind::kDecode;
  ops::Matrix weights;
  Tile inputs;
  float* output = nullptr;
  std::int64_t output_stride = 0;
  const std::uint8_t* next = nullptr;  ///< The weights that this thread will want after these, if known.
};

void multiply_quantised_exactly(const Product& product);
void multiply_quantised_prefill(const Product& product);
void multiply_floats(const Product& product);

constexpr bool has_code_book(quant::Type type) {
  using enum quant::Type;
  return type == IQ1_S || type == IQ1_M || type == IQ2_XXS || type == IQ2_XS || type == IQ2_S ||
         type == IQ3_XXS || type == IQ3_S;
}

/// AVX2 has a second exact product, in the folder `spans`, for the types whose unpacking bounds it.
constexpr bool has_span_product(quant::Type type) {
  return HWY_TARGET == HWY_AVX2 &&
         (type == quant::Type::Q2_0 || type == quant::Type::IQ4_NL || has_code_book(type));
}

/// Runs that product and returns true, if the shapes suit it. The weights must be of such a type.
bool multiply_by_spans(const Product& product);

/// AVX2 has a third, in the folder `short_blocks`, for one input row and these types.
constexpr bool has_short_block_product(quant::Type type) {
  return HWY_TARGET == HWY_AVX2 && (type == quant::Type::Q2_0 || type == quant::Type::IQ4_NL);
}

/// Runs that product and returns true, if the shapes suit it. The weights must be of such a type.
template <quant::Type kType>
bool multiply_short_blocks(const Product& product);

/// The reordered types have a product of their own, in the folder `strips`, wherever a vector holds a run.
/// With AVX-512 it is the best for their types in a file too.
constexpr bool has_strip_product(quant::Type type) {
  using enum quant::Type;
  if (type == Q2_0 || type == IQ4_NL) return HWY_TARGET == HWY_AVX3_DL;
  return type == Q2_0_R || type == IQ4_NL_R || (type == Q2_0_RW && kLanes >= 8);
}

/// Runs that product and returns true, if the shapes suit it. The weights must be of such a type.
bool multiply_by_strips(const Product& product);

/// A product prefetches only the weights that lie well ahead of its work. This brings in the first ones of a
/// stream, whose misses would otherwise come a few at a time. It loads them, since a core drops most of a
/// burst of prefetches.
inline void start_stream(const ops::Matrix& weights) {
  constexpr std::int64_t kMostBytes = 12 << 10;
  // Float weights are read in address order, which the hardware follows by itself.
  if (!is_quantised(weights)) return;
  const volatile std::uint8_t* data = weights.data;
  const std::int64_t bytes = std::min(weights[0].bytes(), kMostBytes);
  for (std::int64_t at = 0; at < bytes; at += kCacheLine) [[maybe_unused]]
    const std::uint8_t byte = data[at];
}

inline void multiply(const Product& product) {
  if (!is_quantised(product.weights)) return multiply_floats(product);
  if (product.kind == ops::RowKind::kPrefill) return multiply_quantised_prefill(product);
  multiply_quantised_exactly(product);
}

/// Writes the given columns of rows of a float type as output[column, lane].
void transpose_floats(quant::Type type, const LaneRows& rows, Range columns, float* output,
                      int output_stride);

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
