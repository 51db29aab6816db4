// What the products with quantised weights share. A panel is as many weight rows as a vector has lanes.
#pragma once

#include "backends/cpu/kernels/book_formats.h"
#include "backends/cpu/kernels/k_formats.h"
#include "backends/cpu/kernels/plain_formats.h"
#include "backends/cpu/kernels/product.h"
#include "backends/cpu/kernels/reordered_formats.h"
#include "quant/formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// Returns the weights that lie `distance` rows after row `first`. Near the end, they are the next product's.
HWY_INLINE const std::uint8_t* upcoming_weights(const Product& product, std::int64_t row_bytes, int first,
                                                int distance) {
  const int rows = product.weights.rows;
  const int ahead = first + std::min(distance, rows);
  if (ahead < rows) return row_at(product.weights.data, ahead, row_bytes);
  return product.next != nullptr ? row_at(product.next, ahead - rows, row_bytes) : product.weights.data;
}

/// Returns how many rows ahead to prefetch for decode rows: the whole panels that cover the latency of
/// memory.
inline int decode_distance(std::int64_t row_bytes) {
  constexpr std::int64_t kBytesAhead = 8 << 10;
  return static_cast<int>(ceil_div(kBytesAhead, row_bytes * kLanes)) * kLanes;
}

/// A panel is read across its rows, which hardware prefetchers follow badly. So the work on one panel
/// prefetches a later one in address order, an even share with each group.
struct Panel {
  /// The panel from row `first`, which prefetches the one `distance` rows on.
  HWY_INLINE Panel(const Product& product, std::int64_t row_bytes, int first, int distance)
      : rows(lane_rows(product.weights.data, row_bytes, first, product.weights.rows)),
        upcoming(upcoming_weights(product, row_bytes, first, distance)) {}

  LaneRows rows;
  const std::uint8_t* upcoming;
};

/// A group's share of a panel's bytes.
template <Type kType>
constexpr int kGroupBytes = ceil_div(quant::block_size(kType).bytes * kLanes, kBlockGroups<kType>);

inline void store_lanes(const Product& product, Floats sums, int input, int first_row) {
  const int lanes = std::min(kLanes, product.weights.rows - first_row);
  float* output = row_at(product.output, input, product.output_stride) + first_row;
  if (lanes == kLanes) {
    store(sums, output);
  } else if (lanes > 0) {
    hn::StoreN(sums, kF32, output, lanes);
  }
}

/// The parts of a group that have a step of their own.
template <GroupShape kShape>
constexpr int kParts = kShape.steps == 2 ? 2 : 1;

template <GroupShape kShape, bool kVnni = false>
using PartDot = ByteDot<kShape.top, kGroupWords / kParts<kShape>, kVnni>;

template <GroupShape kShape>
HWY_INLINE Floats code_sum(const InputGroup& input, int part) {
  return splat(kParts<kShape> == 2 ? input.half_sums[part] : input.sum);
}

/// Calls `Kernel<type>::run(product)` for the quantised type of its weights.
template <template <Type> class Kernel>
void run_for_type(const Product& product) {
  quant::with_format(product.weights.type, [&](auto format) {
    constexpr Type kType = decltype(format)::kType;
    if constexpr (!quant::is_float(kType)) Kernel<kType>::run(product);
  });
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
