#pragma once

#include <cstddef>

namespace varve::text {

/// The positions from `begin` up to, but not including, `end`.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const Span&) const = default;
};

}  // namespace varve::text
