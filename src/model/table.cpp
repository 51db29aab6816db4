#include "model/table.h"

#include <sys/mman.h>
#include <unistd.h>

#include "quant/dequantize.h"

namespace varve::model {
namespace {

/// Advice changes speed alone, so a refusal does not matter.
void advise(const Table& table, int advice) {
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t into_page = reinterpret_cast<std::uintptr_t>(table.data) % page;
  const auto bytes = static_cast<std::size_t>(table.rows * quant::bytes_of(table.type, table.width));
  madvise(const_cast<std::uint8_t*>(table.data - into_page), into_page + bytes, advice);
}

}  // namespace

Table Table::slice(std::int64_t first_row, std::int64_t row_count) const {
  return {data + first_row * quant::bytes_of(type, width), type, width, row_count, scale};
}

void Table::advise_random_access() const { advise(*this, MADV_RANDOM); }

void Table::request(std::int64_t row) const { advise(slice(row, 1), MADV_WILLNEED); }

void Table::read(std::int64_t row, std::span<float> out) const {
  quant::dequantize(type, slice(row, 1).data, out);
  if (scale == 1) return;
  for (float& value : out) value *= scale;
}

}  // namespace varve::model
