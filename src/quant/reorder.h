// Reorders blocks in memory so that a CPU multiplies them faster. The values and the size stay the same.
#pragma once

#include <cstdint>
#include <span>

#include "quant/type.h"

namespace varve::quant {

/// Returns the type that rows of `columns` values can be reordered into, or `type` if there is none.
constexpr Type reordered_type(Type type, int columns) {
  const Type to = type == Type::Q2_0 ? Type::Q2_0_R : type == Type::IQ4_NL ? Type::IQ4_NL_R : type;
  return columns % block_size(to).values == 0 ? to : type;
}

/// Returns the type that `type` is reordered from, or `type` if a file may have it.
constexpr Type file_type_of(Type type) {
  return type == Type::Q2_0_R ? Type::Q2_0 : type == Type::IQ4_NL_R ? Type::IQ4_NL : type;
}

/// Turns blocks of `file_type_of(type)` into a whole number of blocks of `type`, in place. A type that a file
/// may have leaves them as they are.
void reorder(Type type, std::span<std::uint8_t> blocks);

}  // namespace varve::quant
