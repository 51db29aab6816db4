#pragma once

#include <cstdint>
#include <span>

#include "quant/type.h"

namespace varve::quant {

/// The entries of a type's code book, a byte for each value, as its Format reads them. Empty if it has none.
std::span<const std::uint32_t> code_book(Type type);

}  // namespace varve::quant
