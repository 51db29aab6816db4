// There are four exact products, and the target, the type and the shapes decide between them. Each must give
// the bits of the plainest one on a file's blocks, which the tests of the experts hold to the contract.
#include <algorithm>

#include "backends/cpu/backend.h"
#include "ops/harness.h"
#include "quant/reorder.h"

namespace varve::test::exact_product {
namespace {

using quant::Type;

VARVE_OP_SUITE(ExactProductTest);

std::vector<float> multiply(Device& device, const ops::Matrix& weights, const std::vector<float>& input) {
  const auto size = static_cast<int>(input.size() / weights.columns);
  const std::int64_t count = std::int64_t{size} * weights.rows;
  const ops::Projection projection{weights, device.blank(count)};
  device->run({ops::RowKind::kDecode, size}, ops::Linear{device.copy(input), {&projection, 1}});
  return device.read(projection.output, count);
}

/// The subject also gets the weights in every reordered type that suits them.
void expect_plainest_bits(Device& subject, const ops::Matrix& weights, const std::vector<float>& input) {
  static ThreadPool pool(1);
  Device plainest(cpu::make_backend(pool, cpu::compiled_targets().back()));
  std::vector<float> expected;
  for (auto row = input.begin(); row != input.end(); row += weights.columns) {
    std::ranges::copy(multiply(plainest, weights, {row, row + weights.columns}),
                      std::back_inserter(expected));
  }
  const auto check = [&](const ops::Matrix& matrix) {
    EXPECT_TRUE(has_same_bits(multiply(subject, matrix, input), expected))
        << quant::name_of(matrix.type) << ", " << matrix.rows << " x " << matrix.columns << ", "
        << input.size() / matrix.columns << " rows";
  };
  check(weights);
  for (const Type type : quant::all_types()) {
    if (type == weights.type || quant::file_type_of(type) != weights.type) continue;
    if (weights.columns % quant::block_size(type).values != 0) continue;
    std::vector<std::uint8_t> bytes(weights.data, weights.data + weights.bytes());
    quant::reorder(type, bytes);
    check({bytes.data(), type, weights.rows, weights.columns});
  }
}

void expect_plainest_bits(Device& subject, Type type, int rows, int columns,
                          std::initializer_list<int> sizes) {
  const RandomMatrix weights(type, rows, columns, columns);
  for (const int size : sizes) {
    expect_plainest_bits(subject, weights.view(), random_values(std::int64_t{size} * columns, rows));
  }
}

TEST_P(ExactProductTest, EveryTypeOnWholeAndPartialPanels) {
  for (const Type type : quant::file_types()) {
    for (const int rows : {8, 13, 104})
      expect_plainest_bits(subject(), type, rows, rows == 8 ? 256 : 768, {1, 2});
  }
}

TEST_P(ExactProductTest, RowsThatEndAnywhereInASpan) {
  for (const Type type : {Type::Q2_0, Type::IQ4_NL}) {
    const int block = quant::block_size(type).values;
    for (int columns = block; columns <= 768; columns += block)
      expect_plainest_bits(subject(), type, 24, columns, {1, 3});
  }
}

TEST_P(ExactProductTest, ShortBlocksFromOnePanelToMany) {
  // With many panels to a task, each starts at another turn of the partial sums. With one short panel, the
  // scales that are gathered early go round it more than once.
  for (const Type type : {Type::Q2_0, Type::IQ4_NL}) {
    for (int blocks = 2; blocks <= 12; blocks += 2) {
      for (const int rows : {8, 1000})
        expect_plainest_bits(subject(), type, rows, blocks * quant::block_size(type).values, {1});
    }
  }
}

TEST_P(ExactProductTest, MoreInputsThanTheShortBlocksHaveRoomFor) {
  for (const Type type : {Type::Q2_0, Type::IQ4_NL}) {
    for (const int blocks : {640, 642})
      expect_plainest_bits(subject(), type, 16, blocks * quant::block_size(type).values, {1});
  }
}

TEST_P(ExactProductTest, MoreInputsThanTheSpansHaveRoomFor) {
  for (const Type type : {Type::Q2_0, Type::IQ4_NL, Type::IQ3_S}) {
    expect_plainest_bits(subject(), type, 16, 2560, {8, 9, 19});
    for (const int columns : {20480, 20736}) expect_plainest_bits(subject(), type, 16, columns, {1, 2});
  }
}

TEST_P(ExactProductTest, StripsOfOddAndEvenLengthsWithEveryCountOfInputs) {
  for (const Type type : {Type::Q2_0, Type::IQ4_NL}) {
    for (const int columns : {128, 256, 384, 640, 768}) {
      for (const int rows : {16, 1008})
        expect_plainest_bits(subject(), type, rows, columns, {1, 2, 3, 4, 5, 6, 7, 8, 9});
    }
  }
}

TEST_P(ExactProductTest, MoreInputsThanTheStripsHaveRoomFor) {
  for (const Type type : {Type::Q2_0, Type::IQ4_NL}) {
    for (const int blocks : {40, 41, 42, 54, 81, 82, 160, 161, 162})
      expect_plainest_bits(subject(), type, 16, blocks * 128, {1, 4});
  }
}

TEST_P(ExactProductTest, TheLargestCodesOverflowNoSum) {
  for (const Type type : {Type::Q2_0, Type::IQ4_NL, Type::IQ2_S, Type::IQ3_XXS, Type::IQ3_S}) {
    // Each row repeats one byte after its blocks' scales, and there is a row for every byte.
    const RandomMatrix random(type, 256, 256, 1);
    ops::Matrix weights = random.view();
    std::vector<std::uint8_t> bytes(weights.data, weights.data + weights.bytes());
    for (std::int64_t at = 0; at < weights.bytes(); ++at) {
      if (at % quant::block_size(type).bytes >= 2) bytes[at] = at / weights.row_bytes();
    }
    weights.data = bytes.data();
    for (const float value : {1.0F, -1.0F, 0.0F}) {
      for (const int size : {256, 512}) expect_plainest_bits(subject(), weights, std::vector(size, value));
    }
  }
}

}  // namespace
}  // namespace varve::test::exact_product
