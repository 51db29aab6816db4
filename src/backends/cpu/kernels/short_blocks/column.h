// Reads a matrix of short blocks a column at a time. A *column* is the same block of each row of a panel.
#pragma once

#include "backends/cpu/kernels/avx2.h"
#include "ops/matrix.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// An f16 scale and 16 bytes of codes.
constexpr int kShortBlockBytes = 18;

/// Two bases and two strides reach all eight rows, which leaves a loop enough registers.
struct BlockColumn {
  [[nodiscard]] HWY_INLINE const std::uint8_t* block(int row) const {
    return bases[row / 4] + (row % 4 == 3 ? three_rows : row % 4 * one_row);
  }

  /// The codes of a row, and in the upper half those of the row four on.
  [[nodiscard]] HWY_INLINE Word codes(int row) const {
    return load_halves(block(row) + 2, block(row + 4) + 2);
  }

  /// The stores are volatile, so that the compiler cannot give this work to the vector units.
  HWY_INLINE void copy_scales(volatile std::uint16_t* scales) const {
    VARVE_UNROLLED
    for (int row = 0; row < kLanes; ++row) scales[row] = quant::load<std::uint16_t>(block(row));
  }

  const std::uint8_t* bases[2];
  std::int64_t one_row;
  std::int64_t three_rows;
};

/// A cursor moves by this many columns at a time, which divides the cost of its bookkeeping.
constexpr int kStepBlocks = 2;
constexpr int kStepBytes = kStepBlocks * kShortBlockBytes;

/// Steps along each panel of a matrix in turn. It then repeats the last one, so it may run ahead of the work.
/// The matrix must have whole panels, and its rows whole steps.
class ColumnCursor {
 public:
  HWY_INLINE ColumnCursor(const ops::Matrix& weights, std::int64_t row_bytes)
      : first_{{weights.data, row_at(weights.data, 4, row_bytes)}, row_bytes, 3 * row_bytes},
        row_end_(weights.data + row_bytes),
        last_row_end_(row_at(row_end_, weights.rows - kLanes, row_bytes)) {
    asm("" : "+r"(first_.three_rows));
  }

  /// One of the current step's columns.
  [[nodiscard]] HWY_INLINE BlockColumn operator[](int index) const {
    BlockColumn column = first_;
    for (const std::uint8_t*& base : column.bases) base = row_at(base, index, kShortBlockBytes);
    return column;
  }

  HWY_INLINE void step() {
    auto& bases = first_.bases;
    bases[0] += kStepBytes;
    if (HWY_UNLIKELY(bases[0] == row_end_)) {
      if (row_end_ != last_row_end_) row_end_ += kLanes * first_.one_row;
      bases[0] = row_end_ - first_.one_row;
    }
    bases[1] = row_at(bases[0], 4, first_.one_row);
    // Left alone, the compiler keeps a pointer for each row, and runs out of registers.
    asm("" : "+r"(bases[0]), "+r"(bases[1]));
  }

 private:
  BlockColumn first_;
  const std::uint8_t* row_end_;
  const std::uint8_t* last_row_end_;
};

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
