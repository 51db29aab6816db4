// Within a graph, a GPU does the routing in the experts' kernels, and their sum in the next op on the
// residual.
#include <cmath>

#include "ops/merged_block.h"

namespace varve::test::merged {
namespace {

using quant::Type;

VARVE_OP_SUITE(MergedTest);

void expect_same_bits(const Results& actual, const Results& expected) {
  EXPECT_EQ(actual.ids, expected.ids);
  EXPECT_TRUE(has_same_bits(actual.weights, expected.weights));
  EXPECT_TRUE(has_same_bits(actual.sum, expected.sum));
  EXPECT_TRUE(has_same_bits(actual.residual, expected.residual));
  EXPECT_TRUE(has_same_bits(actual.output, expected.output));
}

/// Expects the same bits from `work(block)` within a graph as outside one, and returns the results.
template <class Work>
Results run_both_ways(Device& device, const Shape& shape, const std::vector<float>& logits,
                      const Work& work) {
  Block apart(device, shape, logits);
  work(apart);
  Block merged(device, shape, logits);
  device.run_graph([&] { work(merged); });
  Results results = merged.results();
  expect_same_bits(results, apart.results());
  return results;
}

void check(Device& subject, Device& reference, const Shape& shape, const std::vector<float>& logits) {
  SCOPED_TRACE(testing::Message() << shape.rows << " rows of " << shape.width << ", " << shape.used << " of "
                                  << shape.experts << " experts");
  const Results actual = run_both_ways(subject, shape, logits, [](Block& block) { block.run(); });
  Block naive(reference, shape, logits);
  naive.run();
  const Results expected = naive.results();
  EXPECT_EQ(actual.ids, expected.ids);
  EXPECT_TRUE(is_close(actual.weights, expected.weights, shape.used, kFloatError));
  // The errors of three products add up.
  EXPECT_TRUE(is_close(actual.sum, expected.sum, shape.width, 2 * kInt8Error));
  EXPECT_TRUE(is_close(actual.residual, expected.residual, shape.width, 2 * kInt8Error));
  EXPECT_TRUE(is_close(actual.output, expected.output, shape.width, 2 * kInt8Error));
}

TEST_P(MergedTest, ANormAddsUpTheExperts) {
  for (const Shape& shape : {Shape{}, Shape{.rows = 3, .used = 16}, Shape{.used = 1, .has_shared = false},
                             Shape{.width = 2048, .used = 8}, Shape{.width = 2560}, Shape{.width = 2592}})
    check(subject(), reference(), shape, logits_for(shape));
}

TEST_P(MergedTest, AHyperConnectionAddsUpTheExperts) {
  for (const Type type : {Type::BF16, Type::Q8_0, Type::IQ4_NL}) {
    for (Shape shape :
         {Shape{}, Shape{.rows = 2}, Shape{.used = 3, .has_shared = false}, Shape{.width = 2560}}) {
      shape.hyper_connection = type;
      check(subject(), reference(), shape, logits_for(shape));
    }
  }
}

TEST_P(MergedTest, ExpertsFindTheirOwnPicks) {
  for (const auto& [experts, used] : {std::pair{512, 10}, {256, 8}, {37, 16}, {4, 4}, {513, 2}}) {
    const Shape shape{.width = 64, .experts = experts, .used = used, .expert_type = Type::BF16};
    std::vector<float> logits = logits_for(shape);
    check(subject(), reference(), shape, logits);
    // First many logits tie, and then all.
    for (const float scale : {1.0F, 0.0F}) {
      for (float& logit : logits) logit = std::round(scale * logit);
      check(subject(), reference(), shape, logits);
    }
  }
}

TEST_P(MergedTest, AGraphMayEndAfterAnyOp) {
  Block whole(subject(), {}, logits_for({}));
  whole.run();
  Block cut(subject(), {}, logits_for({}));
  subject().run_graph([&] { cut.route(); });
  subject().run_graph([&] { cut.run_experts(); });
  subject().run_graph([&] { cut.add_to_residual(); });
  expect_same_bits(cut.results(), whole.results());
}

TEST_P(MergedTest, CopiesComeAfterTheSum) {
  const Shape shape;
  const std::vector<float> zeros(shape.width);
  const std::size_t bytes = sizeof(float) * zeros.size();
  float* downloaded = subject().stage(zeros);
  const Results results = run_both_ways(subject(), shape, logits_for(shape), [&](Block& block) {
    block.route();
    block.run_experts();
    subject()->download(downloaded, block.sum(), bytes);
    block.add_to_residual();
  });
  EXPECT_TRUE(has_same_bits({downloaded, zeros.size()}, results.sum));

  const float* uploaded = subject().stage(zeros);
  run_both_ways(subject(), shape, logits_for(shape), [&](Block& block) {
    block.route();
    block.run_experts();
    subject()->upload(block.sum(), uploaded, bytes);
    block.add_to_residual();
  });
}

TEST_P(MergedTest, TheNextOpMayReadOtherRows) {
  const Shape shape{.rows = 2};
  run_both_ways(subject(), shape, logits_for(shape), [](Block& block) {
    block.route();
    block.run_experts();
    block.add_to_residual(1);
  });
}

}  // namespace
}  // namespace varve::test::merged
