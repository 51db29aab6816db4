#pragma once

#include <cstdint>

#include "base/portable.h"
#include "quant/type.h"

namespace varve::ops {

/// Weights in the blocks of their type: one matrix, or a stack of experts' matrices. With no rows it is
/// absent.
struct Matrix {
  const std::uint8_t* data = nullptr;
  quant::Type type = quant::Type::F32;
  int rows = 0;
  int columns = 0;          ///< A multiple of 32 and of the type's block.
  int count = 1;            ///< Matrices in the stack.
  std::int64_t stride = 0;  ///< Bytes from one matrix of the stack to the next.
  float f16_scale = 1;      ///< See ops/f16_scale.h. Whoever hands weights to a GPU sets it.

  [[nodiscard]] VARVE_PORTABLE bool present() const { return rows > 0; }
  [[nodiscard]] VARVE_PORTABLE std::int64_t row_bytes() const { return quant::bytes_of(type, columns); }
  [[nodiscard]] VARVE_PORTABLE std::int64_t bytes() const { return row_bytes() * rows * count; }
  [[nodiscard]] VARVE_PORTABLE const std::uint8_t* row(std::int64_t index) const {
    return data + index * row_bytes();
  }

  /// One matrix of the stack.
  [[nodiscard]] VARVE_PORTABLE Matrix operator[](int index) const {
    return {data + index * stride, type, rows, columns, 1, 0, f16_scale};
  }

  /// The same rows of every matrix of the stack.
  [[nodiscard]] VARVE_PORTABLE Matrix slice(int first_row, int row_count) const {
    return {row(first_row), type, row_count, columns, count, stride, f16_scale};
  }
};

}  // namespace varve::ops
