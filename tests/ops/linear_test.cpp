#include <deque>

#include "ops/harness.h"
#include "quant/reorder.h"

namespace varve::test::linear {
namespace {

using ops::RowKind;
using quant::Type;

VARVE_OP_SUITE(LinearTest);

struct Shape {
  Type type;
  int rows;
};

class Problem {
 public:
  Problem(int columns, const std::vector<Shape>& shapes) : columns_(columns) {
    for (const Shape& shape : shapes)
      matrices_.emplace_back(shape.type, shape.rows, columns, matrices_.size());
  }

  /// Each matrix's outputs, for rows [first, first + size) of a fixed input.
  std::vector<std::vector<float>> run(Device& device, RowKind kind, int size, int first = 0) const {
    std::vector<float> input = random_values(std::int64_t{first + size} * columns_, 7);
    input.erase(input.begin(), input.begin() + std::int64_t{first} * columns_);
    std::vector<ops::Projection> projections;
    projections.reserve(matrices_.size());
    for (const RandomMatrix& matrix : matrices_) {
      projections.push_back({device.place(matrix), device.blank(std::int64_t{size} * matrix.view().rows)});
    }
    device->run({kind, size}, ops::Linear{device.copy(input), projections});
    std::vector<std::vector<float>> outputs;
    outputs.reserve(projections.size());
    for (const auto& [weights, output] : projections) {
      outputs.push_back(device.read(output, std::int64_t{size} * weights.rows));
    }
    return outputs;
  }

  void check(Device& subject, Device& reference, RowKind kind, int size) const {
    const auto actual = run(subject, kind, size);
    const auto expected = run(reference, kind, size);
    for (std::size_t i = 0; i < matrices_.size(); ++i) {
      const ops::Matrix& matrix = matrices_[i].view();
      // A few outputs say too little about the error, so a narrow matrix is judged over all rows.
      const int width = matrix.rows >= 32 ? matrix.rows : matrix.rows * size;
      EXPECT_TRUE(
          is_close(actual[i], expected[i], width, quant::is_float(matrix.type) ? kF16Error : kInt8Error))
          << quant::name_of(matrix.type) << ", " << matrix.rows << " x " << columns_ << ", " << size
          << " rows";
    }
  }

 private:
  int columns_;
  std::deque<RandomMatrix> matrices_;
};

TEST_P(LinearTest, EveryTypeOnDecodeRows) {
  for (const Type type : quant::all_types()) {
    Problem(768, {{type, 70}}).check(subject(), reference(), RowKind::kDecode, 3);
  }
}

TEST_P(LinearTest, EveryTypeOnAPrefill) {
  for (const Type type : quant::all_types()) {
    Problem(768, {{type, 70}}).check(subject(), reference(), RowKind::kPrefill, 19);
  }
}

TEST_P(LinearTest, ReorderingChangesNoBit) {
  constexpr int kRows = 80;
  for (const Type type : {Type::Q2_0_RW, Type::Q2_0_R, Type::IQ4_NL_R}) {
    const int columns = 5 * quant::block_size(type).values;
    const RandomMatrix in_file(quant::file_type_of(type), kRows, columns, 1);
    std::vector<std::uint8_t> bytes(in_file.view().data, in_file.view().row(kRows));
    quant::reorder(type, bytes);
    const ops::Matrix weights = subject().place(in_file);
    ops::Matrix reordered = weights;
    reordered.data = subject().copy(bytes);
    reordered.type = type;
    for (const ops::Step step :
         {ops::Step{RowKind::kDecode, 1}, {RowKind::kDecode, 6}, {RowKind::kPrefill, 37}}) {
      const std::int64_t count = std::int64_t{step.size} * kRows;
      const auto multiply = [&](const ops::Matrix& matrix) {
        const ops::Projection projection{matrix, subject().blank(count)};
        const float* input = subject().copy(random_values(std::int64_t{step.size} * columns, 2));
        subject()->run(step, ops::Linear{input, {&projection, 1}});
        return subject().read(projection.output, count);
      };
      EXPECT_TRUE(has_same_bits(multiply(reordered), multiply(weights)))
          << quant::name_of(type) << ", " << step.size << " rows";
    }
  }
}

TEST_P(LinearTest, ShortRowsAndMixedTypes) {
  for (const int columns : {32, 64, 160, 320, 640}) {
    const Problem problem(columns, {{Type::Q8_0, 133}, {Type::BF16, 48}, {Type::F32, 1}, {Type::IQ4_NL, 64}});
    problem.check(subject(), reference(), RowKind::kDecode, 11);
    problem.check(subject(), reference(), RowKind::kPrefill, 141);
    Problem(columns, {{Type::Q8_0, 133}, {Type::F32, 48}})
        .check(subject(), reference(), RowKind::kPrefill, 1);
  }
}

TEST_P(LinearTest, PrefillsThatFillTilesOfEverySize) {
  // So many weight rows that a GPU keeps its largest tiles.
  const Problem problem(160, {{Type::Q4_0, 17000}});
  for (const int size : {50, 90, 130}) problem.check(subject(), reference(), RowKind::kPrefill, size);
}

TEST_P(LinearTest, MatricesOfOneTypeShareTheLargestTiles) {
  Problem(32, {{Type::Q4_0, 17000}, {Type::Q4_0, 70}, {Type::BF16, 48}, {Type::BF16, 4}})
      .check(subject(), reference(), RowKind::kPrefill, 130);
}

TEST_P(LinearTest, Routers) {
  for (const int columns : {96, 2560}) {
    const Problem problem(columns, {{Type::BF16, 70}, {Type::F32, 33}});
    for (const int size : {1, 6}) problem.check(subject(), reference(), RowKind::kDecode, size);
  }
}

TEST_P(LinearTest, RealShapes) {
  const Problem input(2560, {{Type::Q6_K, 10240}, {Type::IQ4_XS, 6144}, {Type::BF16, 48}, {Type::BF16, 48}});
  const Problem output(6144, {{Type::Q5_K, 2560}});
  for (const Problem* problem : {&input, &output}) {
    problem->check(subject(), reference(), RowKind::kDecode, 1);
    problem->check(subject(), reference(), RowKind::kPrefill, 5);
  }
}

TEST_P(LinearTest, VeryLongRows) {
  const Problem problem(17408, {{Type::Q8_0, 40}, {Type::BF16, 40}});
  problem.check(subject(), reference(), RowKind::kDecode, 2);
  problem.check(subject(), reference(), RowKind::kPrefill, 2);
}

TEST_P(LinearTest, ARowDoesNotDependOnItsBatch) {
  for (const Type first : {Type::Q4_K, Type::IQ4_NL, Type::F32}) {
    const Problem problem(1024, {{first, 96}, {Type::BF16, 96}});
    for (const RowKind kind : {RowKind::kDecode, RowKind::kPrefill}) {
      for (const int size : {3, 8, 70}) {
        const auto together = problem.run(subject(), kind, size);
        const auto alone = problem.run(subject(), kind, 1, size - 1);
        for (std::size_t i = 0; i < alone.size(); ++i)
          EXPECT_TRUE(has_same_bits(std::span(together[i]).last(96), alone[i])) << size << " rows";
      }
    }
  }
}

}  // namespace
}  // namespace varve::test::linear
