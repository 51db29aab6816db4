// The tensor types, and their sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace varve::quant {

// Name, id in a file, values in a block, bytes in a block.
#define VARVE_FOR_EACH_FILE_TYPE(X) \
  X(F32, 0, 1, 4)                   \
  X(F16, 1, 1, 2)                   \
  X(BF16, 30, 1, 2)                 \
  X(Q2_0, 42, 64, 18)               \
  X(Q4_0, 2, 32, 18)                \
  X(Q4_1, 3, 32, 20)                \
  X(Q5_0, 6, 32, 22)                \
  X(Q5_1, 7, 32, 24)                \
  X(Q8_0, 8, 32, 34)                \
  X(Q2_K, 10, 256, 84)              \
  X(Q3_K, 11, 256, 110)             \
  X(Q4_K, 12, 256, 144)             \
  X(Q5_K, 13, 256, 176)             \
  X(Q6_K, 14, 256, 210)             \
  X(IQ1_S, 19, 256, 50)             \
  X(IQ1_M, 29, 256, 56)             \
  X(IQ2_XXS, 16, 256, 66)           \
  X(IQ2_XS, 17, 256, 74)            \
  X(IQ2_S, 22, 256, 82)             \
  X(IQ3_XXS, 18, 256, 98)           \
  X(IQ3_S, 21, 256, 110)            \
  X(IQ4_NL, 20, 32, 18)             \
  X(IQ4_XS, 23, 256, 136)           \
  X(MXFP4, 39, 32, 17)

// The types of quant/reorder.h exist only in memory, so their ids mean nothing in a file.
#define VARVE_FOR_EACH_TYPE(X) \
  VARVE_FOR_EACH_FILE_TYPE(X)  \
  X(Q2_0_RW, 61, 256, 72)      \
  X(Q2_0_R, 62, 128, 36)       \
  X(IQ4_NL_R, 63, 128, 72)

enum class Type : std::uint8_t {
#define VARVE_X(name, id, values, bytes) name = (id),
  VARVE_FOR_EACH_TYPE(VARVE_X)
#undef VARVE_X
};

struct BlockSize {
  int values = 0;
  int bytes = 0;
};

constexpr BlockSize block_size(Type type) {
#define VARVE_X(name, id, values, bytes) \
  if (type == Type::name) return {values, bytes};
  VARVE_FOR_EACH_TYPE(VARVE_X)
#undef VARVE_X
  return {};
}

constexpr bool is_float(Type type) { return type == Type::F32 || type == Type::F16 || type == Type::BF16; }

/// `values` is a whole number of blocks.
constexpr std::int64_t bytes_of(Type type, std::int64_t values) {
  return values / block_size(type).values * block_size(type).bytes;
}

std::span<const Type> all_types();
/// The types that a file may name.
std::span<const Type> file_types();
std::string_view name_of(Type type);
/// Finds one of the `file_types`.
std::optional<Type> type_with_id(std::uint32_t id);

}  // namespace varve::quant
