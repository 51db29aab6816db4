// Any bytes either parse into views that lie inside them, or are refused with an Error.

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>
#include <vector>

#include "gguf/shard.h"
#include "varve/error.h"

namespace varve::gguf {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

template <class T>
void read_as(const Metadata& metadata, std::string_view key, const Value& value) {
  try {
    require(metadata.get<std::vector<T>>(key).size() == value.count);
    require(metadata.find<T>(key).has_value() && !value.is_array);
  } catch (const Error& error) {
    require(!error.remedy().empty());
  }
}

void check(const Shard& shard, std::span<const std::uint8_t> file) {
  for (const auto& [key, value] : shard.metadata.values()) {
    require(describe(value).find('\n') == std::string::npos);
    read_as<int>(shard.metadata, key, value);
    read_as<std::uint64_t>(shard.metadata, key, value);
    read_as<float>(shard.metadata, key, value);
    read_as<bool>(shard.metadata, key, value);
    read_as<std::string_view>(shard.metadata, key, value);
  }
  const std::uint8_t* end_of_last = file.data();
  for (const Tensor& tensor : shard.tensors) {
    require(std::ssize(tensor.bytes) == quant::bytes_of(tensor.type, tensor.values()));
    require(tensor.bytes.data() >= end_of_last && (tensor.bytes.data() - file.data()) % 8 == 0);
    end_of_last = tensor.bytes.data() + tensor.bytes.size();
  }
  require(end_of_last <= file.data() + file.size());
}

}  // namespace
}  // namespace varve::gguf

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace varve::gguf;
  try {
    check(parse_shard({data, size}, "input.gguf"), {data, size});
  } catch (const varve::Error& error) {
    require(error.cause().starts_with("input.gguf") && error.cause().find('\n') == std::string::npos);
  }
  return 0;
}
