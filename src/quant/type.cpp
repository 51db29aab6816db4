#include "quant/type.h"

#include <array>

namespace varve::quant {

std::span<const Type> all_types() {
#define VARVE_X(name, id, values, bytes) Type::name,
  static constexpr std::array kTypes{VARVE_FOR_EACH_TYPE(VARVE_X)};
#undef VARVE_X
  return kTypes;
}

std::span<const Type> file_types() {
#define VARVE_X(name, id, values, bytes) Type::name,
  static constexpr std::array kTypes{VARVE_FOR_EACH_FILE_TYPE(VARVE_X)};
#undef VARVE_X
  return kTypes;
}

std::string_view name_of(Type type) {
#define VARVE_X(name, id, values, bytes) \
  if (type == Type::name) return #name;
  VARVE_FOR_EACH_TYPE(VARVE_X)
#undef VARVE_X
  return {};
}

std::optional<Type> type_with_id(std::uint32_t id) {
  for (const Type type : file_types()) {
    if (static_cast<std::uint32_t>(type) == id) return type;
  }
  return std::nullopt;
}

}  // namespace varve::quant
