#include "gguf/shard.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <functional>
#include <limits>

#include "gguf/refusal.h"
#include "support/gguf_writer.h"

namespace varve::gguf {
namespace {

using quant::Type;
using test::GgufWriter;
using test::refuses;
using testing::ElementsAre;

constexpr std::size_t kVersionAt = 4;
constexpr std::size_t kTensorCountAt = 8;
constexpr std::size_t kKeyCountAt = 16;
constexpr std::size_t kFirstKeyAt = 24;

Shard parse(const std::string& bytes) {
  return parse_shard({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()}, "m.gguf");
}

std::function<void()> parsing(const std::string& bytes) {
  return [bytes] { parse(bytes); };
}

template <class T>
std::function<void()> reading(const Shard& shard, std::string_view key) {
  return [&shard, key] { std::ignore = shard.metadata.get<T>(key); };
}

GgufWriter sound() {
  GgufWriter writer;
  writer.set("key-a", "text").set("key-b", std::vector<std::string>{"x", "yz"});
  return writer.add_tensor("a", Type::Q8_0, {64, 3}).add_tensor("b", Type::F32, {5});
}

template <class T>
std::string patched(std::string bytes, std::size_t at, T value) {
  return bytes.replace(at, sizeof(T), GgufWriter::encode(value));
}

std::string with_first_tensor(const std::function<void(GgufWriter::Tensor&)>& change) {
  GgufWriter writer = sound();
  change(writer.tensor("a"));
  return writer.bytes();
}

template <class T>
void expect_limits_survive() {
  const std::string bytes = GgufWriter()
                                .set("low", std::numeric_limits<T>::min())
                                .set("high", std::numeric_limits<T>::max())
                                .set("small", std::vector<T>{1, 2})
                                .bytes();
  const Shard shard = parse(bytes);
  EXPECT_EQ(shard.metadata.get<std::int64_t>("low"), std::numeric_limits<T>::min());
  EXPECT_EQ(shard.metadata.get<std::uint64_t>("high"), std::numeric_limits<T>::max());
  EXPECT_THAT(shard.metadata.get<std::vector<int>>("small"), ElementsAre(1, 2));
}

TEST(Peek, AsksForMoreUntilTheHeaderIsWhole) {
  GgufWriter file;
  file.set("general.architecture", "llama").add_tensor("last", Type::F32, {32});
  const std::string bytes = file.bytes();
  // A tensor's name is followed by its rank, its dimension, its type and its offset.
  const std::size_t header_bytes = bytes.find("last") + 4 + 4 + 8 + 4 + 8;
  for (std::size_t size = kTensorCountAt; size <= bytes.size(); ++size) {
    const Peek found = peek({reinterpret_cast<const std::uint8_t*>(bytes.data()), size});
    EXPECT_EQ(found.needs_more, size < header_bytes) << size;
    EXPECT_EQ(found.architecture.value_or(""), size < bytes.find("llama") + 5 ? "" : "llama") << size;
  }
}

TEST(Metadata, ReadsIntegersOfEveryWidthExactly) {
  expect_limits_survive<std::uint8_t>();
  expect_limits_survive<std::int8_t>();
  expect_limits_survive<std::uint16_t>();
  expect_limits_survive<std::int16_t>();
  expect_limits_survive<std::uint32_t>();
  expect_limits_survive<std::int32_t>();
  expect_limits_survive<std::uint64_t>();
  expect_limits_survive<std::int64_t>();
}

TEST(Metadata, ConvertsWhereTheMeaningIsClear) {
  const std::string bytes =
      sound().set("f32", 0.25F).set("f64", 1e7).set("one", 1).set("flags", std::vector{true, false}).bytes();
  const Shard shard = parse(bytes);
  const Metadata& keys = shard.metadata;
  EXPECT_EQ(keys.get<float>("f32"), 0.25F);
  EXPECT_EQ(keys.get<float>("f64"), 1e7F);
  EXPECT_EQ(keys.get<float>("one"), 1.0F);
  EXPECT_TRUE(keys.get<bool>("one"));
  EXPECT_THAT(keys.get<std::vector<int>>("one"), ElementsAre(1));
  EXPECT_THAT(keys.get<std::vector<bool>>("flags"), ElementsAre(true, false));
  EXPECT_THAT(keys.get<std::vector<std::string_view>>("key-b"), ElementsAre("x", "yz"));
  EXPECT_EQ(keys.get<std::string_view>("key-a").data(), bytes.data() + bytes.find("text"));
  EXPECT_EQ(keys.find<int>("absent"), std::nullopt);
}

TEST(Metadata, NamesFileKeyAndValueOnAMismatch) {
  const std::string bytes =
      sound().set("big", 1U << 31).set("list", std::vector{1, -1}).set("half", 0.5F).bytes();
  const Shard shard = parse(bytes);
  EXPECT_THAT(reading<int>(shard, "absent"), refuses("m.gguf lacks the key absent"));
  EXPECT_THAT(reading<int>(shard, "big"), refuses("m.gguf", "key big", "to 2147483647", "is 2147483648"));
  EXPECT_THAT(reading<int>(shard, "half"), refuses("an integer", "is 0.5"));
  EXPECT_THAT(reading<int>(shard, "list"), refuses("is i32[2] 1, -1"));
  EXPECT_THAT(reading<std::vector<std::uint64_t>>(shard, "list"), refuses("each element an integer from 0"));
  EXPECT_THAT(reading<bool>(shard, "big"), refuses("true or false"));
  EXPECT_THAT(reading<float>(shard, "key-a"), refuses("a number", "is \"text\""));
  EXPECT_THAT(reading<std::string_view>(shard, "big"), refuses("a string"));
}

TEST(Metadata, DescribesAValueInOneShortSafeLine) {
  const std::string bytes = GgufWriter()
                                .set("epsilon", 1e-6F)
                                .set("escapes", "a\n\x1B[2J\xC2\x9B é")
                                .set("long", std::string(59, 'x') + "é")
                                .set("many", std::vector<std::uint8_t>(9, 7))
                                .set("yes", true)
                                .bytes();
  const Shard shard = parse(bytes);
  std::vector<std::string> lines;
  for (const auto& [key, value] : shard.metadata.values()) lines.push_back(describe(value));
  EXPECT_THAT(lines, ElementsAre("1e-06", R"("a\x0a\x1b[2J\xc2\x9b é")", '"' + std::string(59, 'x') + "...\"",
                                 "u8[9] 7, 7, 7, 7, 7, 7, 7, 7, ...", "true"));
}

TEST(Shard, SaysWhatWasDownloadedInstead) {
  EXPECT_THAT(parsing(""), refuses("m.gguf is empty", "download it again"));
  EXPECT_THAT(parsing("version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\n"),
              refuses("git lfs pull"));
  EXPECT_THAT(parsing("<!DOCTYPE html>"), refuses("m.gguf is an HTML page", "/resolve/"));
  EXPECT_THAT(parsing("\xEF\xBB\xBF\r\n<HTML>"), refuses("an HTML page"));
  EXPECT_THAT(parsing(std::string(4096, '\0')), refuses("unfinished download"));
  EXPECT_THAT(parsing(GgufWriter::encode(R"({"a":{}})")), refuses("safetensors"));
  EXPECT_THAT(parsing("Entry not found"), refuses("m.gguf is not a GGUF file"));
}

TEST(Shard, RefusesOtherVersions) {
  EXPECT_THAT(parsing(patched(sound().bytes(), kVersionAt, 1)), refuses("version 1", "newer conversion"));
  EXPECT_THAT(parsing(patched(sound().bytes(), kVersionAt, 4)), refuses("version 4", "update Varve"));
  EXPECT_THAT(parsing(patched(sound().bytes(), kVersionAt, 3 << 24)), refuses("big-endian"));
}

TEST(Shard, NoticesACutAtEveryByte) {
  const std::string bytes = sound().bytes();
  for (std::size_t size = kVersionAt; size < bytes.size(); ++size) {
    EXPECT_THAT(parsing(bytes.substr(0, size)), refuses("m.gguf is cut off", "download it again")) << size;
  }
}

TEST(Shard, RefusesCountsThatTheFileCannotBack) {
  const std::string bytes = sound().bytes();
  constexpr std::uint64_t kHuge = ~std::uint64_t{0};
  EXPECT_THAT(parsing(patched(bytes, kTensorCountAt, kHuge)),
              refuses("18446744073709551615 tensors", "limit"));
  EXPECT_THAT(parsing(patched(bytes, kKeyCountAt, kMaxKeys + 1)), refuses("65537 keys"));
  EXPECT_THAT(parsing(patched(bytes, kFirstKeyAt, kHuge)), refuses("past the limit of 128 MiB"));
  const auto with_array = [](std::uint32_t type_id, std::uint64_t count) {
    return parsing(GgufWriter().set_encoded("list", GgufWriter::array_header(type_id, count)).bytes());
  };
  EXPECT_THAT(with_array(10, std::uint64_t{1} << 61), refuses("elements for the key list"));
  EXPECT_THAT(with_array(8, kMaxArrayElements), refuses("cut off"));
  EXPECT_THAT(with_array(9, 1), refuses("array of arrays"));
  EXPECT_THAT(with_array(13, 1), refuses("key list has the unknown type 13"));
}

TEST(Shard, RefusesImpossibleTensors) {
  const auto with_dims = [](const std::vector<std::int64_t>& dims) {
    return parsing(with_first_tensor([&](auto& tensor) { tensor.dims = dims; }));
  };
  EXPECT_THAT(with_dims({}), refuses("tensor a has 0 dimensions"));
  EXPECT_THAT(with_dims({32, 1, 1, 1, 1}), refuses("5 dimensions"));
  EXPECT_THAT(with_dims({64, 0}), refuses("impossible dimension of 0"));
  EXPECT_THAT(with_dims({64, -3}), refuses("impossible dimension"));
  EXPECT_THAT(with_dims({1LL << 32, 1LL << 32}), refuses("impossible dimension"));
  EXPECT_THAT(with_dims({48, 4}), refuses("rows of 48 values", "Q8_0 comes in blocks of 32"));
}

TEST(Shard, NamesATypeThatVarveLacks) {
  const auto with_type = [](int id) {
    return parsing(with_first_tensor([&](auto& tensor) { tensor.type = static_cast<Type>(id); }));
  };
  for (const auto& [id, name] :
       {std::pair(34, "TQ1_0"), {35, "TQ2_0"}, {40, "NVFP4"}, {41, "Q1_0"}, {43, "F8_E4M3"}, {143, "PTQ1_0"}})
    EXPECT_THAT(with_type(id), refuses(std::string("tensor a has the type ") + name, "Q4_K"));
  EXPECT_THAT(with_type(200), refuses("tensor a has the unknown type 200", "Q4_K"));
  for (const Type reordered : {Type::Q2_0_RW, Type::Q2_0_R, Type::IQ4_NL_R})
    EXPECT_THAT(with_type(static_cast<int>(reordered)), refuses("tensor a has the unknown type", "Q4_K"));
}

TEST(Shard, RefusesTensorsThatDoNotFitTogether) {
  const auto with_offset = [](std::uint64_t offset) {
    GgufWriter writer = sound();
    writer.tensor("b").claimed_offset = offset;
    return parsing(writer.bytes());
  };
  EXPECT_THAT(with_offset(226), refuses("tensor b", "not aligned to 32"));
  EXPECT_THAT(with_offset(192), refuses("tensor a overlaps b", "takes 204 bytes", "gives it 192"));
  EXPECT_THAT(with_offset(0), refuses("overlaps"));
  EXPECT_THAT(with_offset(~std::uint64_t{31}), refuses("past the end"));
  EXPECT_THAT(parsing(with_first_tensor([](auto& tensor) { tensor.type = Type::Q2_0; })),
              refuses("tensor a ends well before b", "as Q2_0", "fork"));
}

TEST(Shard, RefusesOddAlignments) {
  for (const int alignment : {0, 4, 48, -32}) {
    EXPECT_THAT(parsing(sound().set("general.alignment", alignment).bytes()), refuses("general.alignment"));
  }
}

TEST(Shard, RefusesANameGivenTwice) {
  std::string bytes = sound().bytes();
  EXPECT_THAT(parsing(bytes.replace(bytes.find("key-b"), 5, "key-a")), refuses("key \"key-a\" twice"));
  EXPECT_THAT(parsing(sound().add_tensor("a", Type::F32, {1}).bytes()), refuses("tensor a twice"));
}

RC_GTEST_PROP(Shard, ReadsBackWhatWasWritten, (const std::vector<std::string>& texts, std::int64_t number)) {
  GgufWriter writer;
  writer.set("texts", texts).set("number", number).set_alignment(8U << *rc::gen::inRange(0, 6));
  const int count = *rc::gen::inRange(0, 6);
  for (int i = 0; i < count; ++i) {
    const Type type = quant::file_types()[*rc::gen::inRange<std::size_t>(0, quant::file_types().size())];
    auto dims =
        *rc::gen::container<std::vector<std::int64_t>>(*rc::gen::inRange(1, 5), rc::gen::inRange(1, 4));
    dims[0] *= quant::block_size(type).values;
    std::string& data = writer.add_tensor(std::to_string(i), type, dims).tensor(std::to_string(i)).data;
    std::ranges::fill(data, static_cast<char>(i + 1));
  }

  const std::string bytes = writer.bytes();
  const Shard shard = parse(bytes);
  RC_ASSERT(shard.metadata.get<std::int64_t>("number") == number);
  RC_ASSERT(std::ranges::equal(shard.metadata.get<std::vector<std::string_view>>("texts"), texts));
  RC_ASSERT(std::ssize(shard.tensors) == count);
  for (const Tensor& tensor : shard.tensors) {
    const GgufWriter::Tensor& written = writer.tensor(tensor.name);
    RC_ASSERT(tensor.type == written.type);
    RC_ASSERT(std::ranges::equal(std::span(tensor.dims).first(tensor.rank), written.dims));
    RC_ASSERT(std::ranges::equal(tensor.bytes, written.data));
  }
}

RC_GTEST_PROP(Shard, DamageIsRefusedOrStaysInsideTheFile, ()) {
  std::string bytes = sound().bytes();
  for (int flips = *rc::gen::inRange(1, 4); flips > 0; --flips) {
    bytes[*rc::gen::resize(100, rc::gen::inRange(0, 192))] = *rc::gen::arbitrary<char>();
  }
  try {
    for (const Tensor& tensor : parse(bytes).tensors) {
      const auto* end = reinterpret_cast<const char*>(tensor.bytes.data() + tensor.bytes.size());
      RC_ASSERT(end - bytes.data() <= std::ssize(bytes));
    }
  } catch (const Error& error) {
    RC_ASSERT(error.cause().starts_with("m.gguf"));
  }
}

}  // namespace
}  // namespace varve::gguf
