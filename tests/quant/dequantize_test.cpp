#include "quant/dequantize.h"

#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include "base/portable.h"
#include "gguf/model_file.h"
#include "support/fixtures.h"

namespace varve::quant {
namespace {

using DequantizeTest = testing::TestWithParam<Type>;

INSTANTIATE_TEST_SUITE_P(Every, DequantizeTest, testing::ValuesIn(file_types().begin(), file_types().end()),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST_P(DequantizeTest, GivesTheBitsThatGgmlDoes) {
  // Floats are their own expected values.
  const bool is_plain = GetParam() == Type::F32;
  const std::string name(is_plain ? "source" : name_of(GetParam()));
  auto file = gguf::ModelFile::open(test::fixture("quant-blocks.gguf"));
  if (file.find_tensor(name) == nullptr)
    file = gguf::ModelFile::open(test::fixture("quant-blocks-extra.gguf"));
  const gguf::Tensor& blocks = file.tensor(name);
  const gguf::Tensor& floats = file.tensor(is_plain ? name : name + ".f32");
  ASSERT_EQ(blocks.type, GetParam());
  ASSERT_EQ(blocks.values(), floats.values());

  std::vector<float> expected(floats.values());
  std::memcpy(expected.data(), floats.bytes.data(), floats.bytes.size());
  std::vector<float> actual(blocks.values());
  dequantize(blocks.type, blocks.bytes.data(), actual);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(bits_as<std::uint32_t>(actual[i]), bits_as<std::uint32_t>(expected[i]))
        << "value " << i << " is " << actual[i] << ", not " << expected[i];
  }
}

}  // namespace
}  // namespace varve::quant
