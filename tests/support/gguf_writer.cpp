#include "support/gguf_writer.h"

#include <algorithm>
#include <fstream>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "base/portable.h"

namespace varve::test {

GgufWriter::GgufWriter(const gguf::ModelFile& model) {
  for (const auto& [key, value] : model.metadata().values()) {
    if (key.starts_with("split.") || key == "general.alignment") continue;
    const auto id = static_cast<std::uint32_t>(value.type);
    const std::string header = value.is_array ? array_header(id, value.count) : encode(id);
    set_encoded(std::string(key), header + std::string(value.bytes.begin(), value.bytes.end()));
  }
  for (const gguf::Tensor& tensor : model.tensors()) {
    add_tensor(std::string(tensor.name), tensor.type,
               {tensor.dims.begin(), tensor.dims.begin() + tensor.rank},
               std::string(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()));
  }
}

GgufWriter& GgufWriter::set_encoded(const std::string& key, const std::string& encoded) {
  keys_[key] = encoded;
  return *this;
}

GgufWriter& GgufWriter::drop_key(const std::string& key) {
  if (keys_.erase(key) == 0) throw std::runtime_error("no key " + key);
  return *this;
}

GgufWriter& GgufWriter::add_tensor(const std::string& name, quant::Type type,
                                   const std::vector<std::int64_t>& dims,
                                   const std::optional<std::string>& data) {
  const auto zeros = [&] {
    const std::int64_t values = std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies());
    return std::string(quant::bytes_of(type, values), '\0');
  };
  tensors_.push_back({.name = name, .type = type, .dims = dims, .data = data ? *data : zeros()});
  return *this;
}

GgufWriter& GgufWriter::drop_tensor(std::string_view name) {
  tensors_.erase(tensors_.begin() + (&tensor(name) - tensors_.data()));
  return *this;
}

GgufWriter::Tensor& GgufWriter::tensor(std::string_view name) {
  const auto found = std::ranges::find(tensors_, name, &Tensor::name);
  if (found == tensors_.end()) throw std::runtime_error("no tensor " + std::string(name));
  return *found;
}

GgufWriter& GgufWriter::set_alignment(std::uint32_t alignment) {
  alignment_ = alignment;
  return set("general.alignment", alignment);
}

std::string GgufWriter::array_header(std::uint32_t element_type_id, std::uint64_t count) {
  return encode(static_cast<std::uint32_t>(gguf::ValueType::kArray)) + encode(element_type_id) +
         encode(count);
}

std::string GgufWriter::bytes() const {
  std::string header = "GGUF" + encode(std::uint32_t{3}) + encode(tensors_.size()) + encode(keys_.size());
  for (const auto& [key, encoded] : keys_) header += encode(key) + encoded;
  std::string data;
  for (const Tensor& tensor : tensors_) {
    data.resize(round_up(data.size(), alignment_));
    header += encode(tensor.name) + encode(static_cast<std::uint32_t>(tensor.dims.size()));
    for (const std::int64_t size : tensor.dims) header += encode(size);
    header +=
        encode(static_cast<std::uint32_t>(tensor.type)) + encode(tensor.claimed_offset.value_or(data.size()));
    data += tensor.data;
  }
  if (!tensors_.empty()) header.resize(round_up(header.size(), alignment_));
  return header + data;
}

void GgufWriter::save(const std::filesystem::path& path) const {
  if (!(std::ofstream(path, std::ios::binary) << bytes()))
    throw std::runtime_error("cannot write " + path.string());
}

}  // namespace varve::test
