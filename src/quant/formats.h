// Every format's one definition, for the host and the device.
#pragma once

#include "quant/book_formats.h"
#include "quant/code_books.h"
#include "quant/k_formats.h"
#include "quant/plain_formats.h"
#include "quant/reordered_formats.h"

namespace varve::quant {

/// Group `index` of a row of quantised blocks. `book` is the type's code book, in memory that the caller can
/// read.
template <class Format>
VARVE_PORTABLE Group unpack(const std::uint8_t* row, unsigned index, auto book) {
  constexpr unsigned kGroups = Format::kBlockValues / kGroupValues;
  return Format::unpack(row + index / kGroups * Format::kBlockBytes, static_cast<int>(index % kGroups), book);
}

/// Calls `visit(Format<type>{})`.
#ifdef __NVCC__
#pragma nv_exec_check_disable
#endif
template <class Visitor>
VARVE_PORTABLE void with_format(Type type, const Visitor& visit) {
  switch (type) {
#define VARVE_X(name, id, values, bytes) \
  case Type::name:                       \
    return visit(Format<Type::name>{});
    VARVE_FOR_EACH_TYPE(VARVE_X)
#undef VARVE_X
  }
}

}  // namespace varve::quant
