#include "gguf/shard.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <format>
#include <map>
#include <set>
#include <utility>

#include "base/portable.h"
#include "base/printable.h"
#include "gguf/signature.h"
#include "varve/error.h"

namespace varve::gguf {
namespace {

static_assert(std::endian::native == std::endian::little, "GGUF numbers are read in place");

constexpr std::uint64_t kDefaultAlignment = 32;
// Kernels load whole floats from the mapping.
constexpr std::uint64_t kMinAlignment = 8;
// This is far above any model, and far enough below 2^63 that no sum of a size and an offset overflows.
constexpr std::uint64_t kMaxExtent = std::uint64_t{1} << 50;

/// Describes a tensor type that Varve cannot read. It knows ggml's names, and the two of Prism ML's fork.
std::string lacking_type(std::uint32_t id) {
  static const std::map<std::uint32_t, std::string_view> names{
      {4, "Q4_2"},        {5, "Q4_3"},        {9, "Q8_1"},   {15, "Q8_K"},  {24, "I8"},
      {25, "I16"},        {26, "I32"},        {27, "I64"},   {28, "F64"},   {31, "Q4_0_4_4"},
      {32, "Q4_0_4_8"},   {33, "Q4_0_8_8"},   {34, "TQ1_0"}, {35, "TQ2_0"}, {36, "IQ4_NL_4_4"},
      {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}, {40, "NVFP4"}, {41, "Q1_0"},  {43, "F8_E4M3"},
      {142, "PQ2_0"},     {143, "PTQ1_0"}};
  const auto found = names.find(id);
  return found == names.end() ? std::format("unknown type {}, perhaps of a fork of llama.cpp", id)
                              : std::format("type {}, which Varve lacks", found->second);
}

/// A row of the tensor table.
struct Placed {
  Tensor tensor;
  std::uint64_t offset = 0;  ///< The offset counts from the start of the data.

  [[nodiscard]] std::uint64_t size() const { return quant::bytes_of(tensor.type, tensor.values()); }
};

class Parser {
 public:
  Parser(std::span<const std::uint8_t> bytes, std::string file_name)
      : bytes_(bytes), file_name_(std::move(file_name)) {}

  Shard parse() {
    check_signature(bytes_, file_name_);
    take(kSignatureBytes);
    const std::uint64_t tensor_count = take_count(kMaxTensors, "tensors");
    const std::uint64_t key_count = take_count(kMaxKeys, "keys");
    Metadata metadata(file_name_, take_keys(key_count));
    const std::uint64_t alignment = alignment_of(metadata);
    const std::vector<Placed> table = take_table(tensor_count);
    check_packing(table, alignment);
    return {.metadata = std::move(metadata), .tensors = attach_data(table, alignment)};
  }

  Peek peek() {
    Peek found;
    try {
      check_signature(bytes_, file_name_);
      take(kSignatureBytes);
      const std::uint64_t tensor_count = take_count(kMaxTensors, "tensors");
      for (std::uint64_t keys = take_count(kMaxKeys, "keys"); keys > 0; --keys) {
        const std::string_view key = take_string();
        const Value value = take_value(key);
        if (key == "general.architecture")
          found.architecture = Metadata(file_name_, {{key, value}}).get<std::string_view>(key);
      }
      take_table(tensor_count);
    } catch (const Error&) {
      found.needs_more = has_run_out_;
    }
    return found;
  }

 private:
  [[nodiscard]] Error damaged(const std::string& cause) const {
    return {std::format("{} is damaged: {}", file_name_, cause), "download or convert it again"};
  }

  [[nodiscard]] Error cut_off(const std::string& cause) const {
    return {std::format("{} is cut off: it has {} bytes, but {}", file_name_, bytes_.size(), cause),
            "finish the download, or download it again"};
  }

  std::span<const std::uint8_t> take(std::uint64_t size) {
    if (size > kMaxHeaderBytes - position_) {
      throw damaged(std::format("a field of {} bytes at byte {} takes the header past the limit of {} MiB",
                                size, position_, kMaxHeaderBytes >> 20));
    }
    if (size > bytes_.size() - position_) {
      has_run_out_ = true;
      throw cut_off(std::format("its header needs at least {}", position_ + size));
    }
    return bytes_.subspan(std::exchange(position_, position_ + size), size);
  }

  template <class T>
  T take_number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::string_view take_string() {
    const auto text = take(take_number<std::uint64_t>());
    return {reinterpret_cast<const char*>(text.data()), text.size()};
  }

  std::uint64_t take_count(std::uint64_t limit, std::string_view what) {
    const auto count = take_number<std::uint64_t>();
    if (count > limit) throw damaged(std::format("it claims {} {}, and the limit is {}", count, what, limit));
    return count;
  }

  ValueType take_value_type(std::string_view key) {
    const auto id = take_number<std::uint32_t>();
    if (id > static_cast<std::uint32_t>(ValueType::kF64)) {
      throw damaged(std::format("the key {} has the unknown type {}", printable(key), id));
    }
    return static_cast<ValueType>(id);
  }

  Value take_value(std::string_view key) {
    Value value{.type = take_value_type(key)};
    if (value.type == ValueType::kArray) {
      value.is_array = true;
      value.type = take_value_type(key);
      if (value.type == ValueType::kArray) {
        throw damaged(std::format("the key {} is an array of arrays", printable(key)));
      }
      value.count = take_count(kMaxArrayElements, "elements for the key " + printable(key));
    }
    const std::size_t start = position_;
    if (value.type == ValueType::kString) {
      for (std::size_t i = 0; i < value.count; ++i) take_string();
    } else {
      take(value.count * size_of(value.type));
    }
    value.bytes = bytes_.subspan(start, position_ - start);
    return value;
  }

  Metadata::Values take_keys(std::uint64_t count) {
    Metadata::Values values;
    while (values.size() < count) {
      const std::string_view key = take_string();
      if (!values.emplace(key, take_value(key)).second) {
        throw damaged(std::format("it has the key \"{}\" twice", printable(key)));
      }
    }
    return values;
  }

  [[nodiscard]] std::uint64_t alignment_of(const Metadata& metadata) const {
    const std::uint64_t alignment =
        metadata.find<std::uint32_t>("general.alignment").value_or(kDefaultAlignment);
    if (alignment < kMinAlignment || !std::has_single_bit(alignment)) {
      throw damaged(
          std::format("general.alignment is {}, not a power of two from {} up", alignment, kMinAlignment));
    }
    return alignment;
  }

  void take_shape(Tensor& tensor) {
    const auto rank = take_number<std::uint32_t>();
    if (rank < 1 || rank > kMaxRank) {
      throw damaged(std::format("the tensor {} has {} dimensions, not 1 to {}", printable(tensor.name), rank,
                                kMaxRank));
    }
    tensor.rank = static_cast<int>(rank);
    for (int i = 0; i < tensor.rank; ++i) {
      const auto size = take_number<std::uint64_t>();
      if (size == 0 || size > kMaxExtent / tensor.values()) {
        throw damaged(
            std::format("the tensor {} has an impossible dimension of {}", printable(tensor.name), size));
      }
      tensor.dims[i] = static_cast<std::int64_t>(size);
    }
  }

  void take_type(Tensor& tensor) {
    const auto id = take_number<std::uint32_t>();
    const std::optional<quant::Type> type = quant::type_with_id(id);
    if (!type) {
      std::string remedy = "choose a quantisation made of these types:";
      for (const quant::Type known : quant::file_types()) remedy += std::format(" {}", quant::name_of(known));
      throw Error(
          std::format("{}: the tensor {} has the {}", file_name_, printable(tensor.name), lacking_type(id)),
          remedy);
    }
    tensor.type = *type;
    const int block = quant::block_size(*type).values;
    if (tensor.dims[0] % block != 0) {
      throw damaged(std::format("the tensor {} has rows of {} values, but {} comes in blocks of {}",
                                printable(tensor.name), tensor.dims[0], quant::name_of(*type), block));
    }
  }

  /// Reads the tensor table, and sorts it by offset.
  std::vector<Placed> take_table(std::uint64_t count) {
    std::vector<Placed> table;
    std::set<std::string_view> names;
    while (table.size() < count) {
      Tensor tensor{.name = take_string()};
      if (!names.insert(tensor.name).second) {
        throw damaged(std::format("it has the tensor {} twice", printable(tensor.name)));
      }
      take_shape(tensor);
      take_type(tensor);
      table.push_back({.tensor = tensor, .offset = take_number<std::uint64_t>()});
    }
    std::ranges::stable_sort(table, {}, &Placed::offset);
    return table;
  }

  /// Writers leave only padding between tensors. A gap or an overlap means damage, or that the writer had
  /// another block format in mind for the same type id, which would decode to noise.
  void check_packing(const std::vector<Placed>& table, std::uint64_t alignment) const {
    for (const auto& [tensor, offset] : table) {
      if (offset > kMaxExtent) {
        throw damaged(std::format("the tensor {} has the offset {}, past the end of the file",
                                  printable(tensor.name), offset));
      }
      if (offset % alignment != 0) {
        throw damaged(std::format("the tensor {} has the offset {}, which is not aligned to {} bytes",
                                  printable(tensor.name), offset, alignment));
      }
    }
    for (std::size_t i = 1; i < table.size(); ++i) {
      const Placed& before = table[i - 1];
      const std::uint64_t room = table[i].offset - before.offset;
      if (room == round_up(before.size(), alignment)) continue;
      throw Error(
          std::format("{}: the tensor {} {} {}: as {} it takes {} bytes, but the file gives it {}",
                      file_name_, printable(before.tensor.name),
                      room < before.size() ? "overlaps" : "ends well before", printable(table[i].tensor.name),
                      quant::name_of(before.tensor.type), before.size(), room),
          "download it again; if a fork of llama.cpp with its own types made it, choose another file");
    }
  }

  [[nodiscard]] std::vector<Tensor> attach_data(const std::vector<Placed>& table,
                                                std::uint64_t alignment) const {
    // A shard without tensors may end before its data would start.
    if (table.empty()) return {};
    const std::uint64_t start = round_up(position_, alignment);
    const std::uint64_t end = start + table.back().offset + table.back().size();
    if (end > bytes_.size()) throw cut_off(std::format("its tensors need {}", end));
    std::vector<Tensor> tensors;
    tensors.reserve(table.size());
    for (const Placed& placed : table) {
      tensors.emplace_back(placed.tensor).bytes = bytes_.subspan(start + placed.offset, placed.size());
    }
    return tensors;
  }

  std::span<const std::uint8_t> bytes_;
  std::string file_name_;
  std::uint64_t position_ = 0;
  bool has_run_out_ = false;
};

}  // namespace

Shard parse_shard(std::span<const std::uint8_t> bytes, const std::string& file_name) {
  return Parser(bytes, file_name).parse();
}

Peek peek(std::span<const std::uint8_t> start) { return Parser(start, "").peek(); }

}  // namespace varve::gguf
