#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gguf/model_file.h"

namespace varve::test {

/// Builds a GGUF file, sound or not: nothing is checked.
///
///   GgufWriter writer(gguf::ModelFile::open(fixture("micro-merged-00001-of-00002.gguf")));
///   writer.set("qwen4exp.block_count", 5).drop_tensor("output.weight");
///   writer.tensor("token_embd.weight").name = "other";
///   writer.save(folder.path() / "model.gguf");
class GgufWriter {
 public:
  struct Tensor {
    std::string name;
    quant::Type type = quant::Type::F32;
    std::vector<std::int64_t> dims;
    std::string data;
    std::optional<std::uint64_t> claimed_offset;  ///< Written to the table in place of the true one.
  };

  GgufWriter() = default;
  /// Starts as a copy of `model`, with its shards joined.
  explicit GgufWriter(const gguf::ModelFile& model);

  /// Adds or replaces a key. T is a number, a bool or a string, and decides the type in the file.
  template <class T>
  GgufWriter& set(const std::string& key, const T& value) {
    keys_[key] = encode(type_id<T>()) + encode(value);
    return *this;
  }

  template <class T>
  GgufWriter& set(const std::string& key, const std::vector<T>& values) {
    std::string& encoded = keys_[key] = array_header(type_id<T>(), values.size());
    for (const T& value : values) encoded += encode(value);
    return *this;
  }

  /// Adds or replaces a key whose type id and value are already encoded.
  GgufWriter& set_encoded(const std::string& key, const std::string& encoded);
  GgufWriter& drop_key(const std::string& key);

  /// Without `data`, the tensor is all zeros.
  GgufWriter& add_tensor(const std::string& name, quant::Type type, const std::vector<std::int64_t>& dims,
                         const std::optional<std::string>& data = std::nullopt);
  GgufWriter& drop_tensor(std::string_view name);
  /// To rename, reshape or refill.
  Tensor& tensor(std::string_view name);
  /// Also sets `general.alignment`.
  GgufWriter& set_alignment(std::uint32_t alignment);

  [[nodiscard]] std::string bytes() const;
  void save(const std::filesystem::path& path) const;

  /// A number's bytes, or a string's length and bytes.
  template <class T>
  static std::string encode(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      return {reinterpret_cast<const char*>(&value), sizeof(T)};
    } else {
      return encode(std::uint64_t{std::string_view(value).size()}).append(value);
    }
  }

  static std::string array_header(std::uint32_t element_type_id, std::uint64_t count);

 private:
  template <class T>
  static constexpr std::uint32_t type_id() {
    using enum gguf::ValueType;
    gguf::ValueType type = kString;
    if (std::is_same_v<T, bool>) {
      type = kBool;
    } else if (std::is_floating_point_v<T>) {
      type = sizeof(T) == 4 ? kF32 : kF64;
    } else if (std::is_signed_v<T>) {
      type = sizeof(T) == 1 ? kI8 : sizeof(T) == 2 ? kI16 : sizeof(T) == 4 ? kI32 : kI64;
    } else if (std::is_unsigned_v<T>) {
      type = sizeof(T) == 1 ? kU8 : sizeof(T) == 2 ? kU16 : sizeof(T) == 4 ? kU32 : kU64;
    }
    return static_cast<std::uint32_t>(type);
  }

  std::map<std::string, std::string> keys_;
  std::vector<Tensor> tensors_;
  std::size_t alignment_ = 32;
};

}  // namespace varve::test
