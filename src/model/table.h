#pragma once

#include <cstdint>
#include <span>

#include "quant/type.h"

namespace varve::model {

/// Rows that the host looks up in the mapped file. A token needs few of them, so no device holds a copy.
struct Table {
  const std::uint8_t* data = nullptr;
  quant::Type type = quant::Type::F32;
  int width = 0;
  std::int64_t rows = 0;
  float scale = 1;

  [[nodiscard]] Table slice(std::int64_t first_row, std::int64_t row_count) const;

  /// Stops the system from reading ahead of a row, since the next one lies elsewhere.
  void advise_random_access() const;
  /// Has the system start reading a row from disk, and does not wait for it.
  void request(std::int64_t row) const;
  /// `out` has `width` values.
  void read(std::int64_t row, std::span<float> out) const;
};

}  // namespace varve::model
