// Reorders blocks in memory so that a CPU multiplies them faster. The values and the size stay the same.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>

#include "quant/type.h"

namespace varve::quant {

/// Returns the type that `type` is reordered from, or `type` if a file may have it.
constexpr Type file_type_of(Type type) {
  if (type == Type::Q2_0_RW || type == Type::Q2_0_R) return Type::Q2_0;
  return type == Type::IQ4_NL_R ? Type::IQ4_NL : type;
}

/// Returns the fastest type that rows of `columns` values can be reordered into, or `type` if there is none.
constexpr Type reordered_type(Type type, int columns) {
  for (const Type to : {Type::Q2_0_RW, Type::Q2_0_R, Type::IQ4_NL_R}) {
    if (file_type_of(to) == type && columns % block_size(to).values == 0) return to;
  }
  return type;
}

/// Turns blocks of `file_type_of(type)` into a whole number of blocks of `type`, in place. A type that a file
/// may have leaves them as they are.
void reorder(Type type, std::span<std::uint8_t> blocks);

}  // namespace varve::quant
