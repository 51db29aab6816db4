// The GPU kernels, as whole models use them, on the lane simulator. It is slow, so the cases are short.
#include "gpu/simulator.h"

#include <gtest/gtest.h>

#include "engine/accuracy/bounds.h"
#include "engine/support/loaded_model.h"
#include "engine/support/vision.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

engine::Device simulator(std::unique_ptr<ops::Backend> backend = gpu::make_simulator()) {
  return {"simulator", std::make_unique<ThreadPool>(1), std::move(backend)};
}

Cases one_case(const std::string& fixture_name, const std::string& case_name) {
  const Cases all = *read_cases(fixture_name);
  return {all.model, {all.named(case_name)}};
}

TEST(SimulatedModel, GreetsAsTransformersDoes) {
  expect_close_to_transformers(one_case("tiny-flash-Q4", "greet"), simulator(), kTinyFlashQ4Bound, true);
}

TEST(SimulatedModel, IsCloseWithMixedTypesAndDroppedBlocks) {
  expect_close_to_transformers(at_every_position("micro-merged"), simulator(), kMicroMergedBound, false);
}

TEST(SimulatedModel, IsCloseWithOneStream) {
  expect_close_to_transformers(one_case("micro-qwen35moe-Q8_0", "random-5"), simulator(), kMicroMoeBound,
                               false);
}

TEST(SimulatedModel, IsCloseWithoutExperts) {
  expect_close_to_transformers(one_case("micro-qwen35", "random-5"), simulator(), kOtherModelBound, false);
}

TEST(SimulatedModel, GeneratedRowsIgnoreTheirCompany) {
  expect_rows_ignore_company(fixture("micro-merged-00001-of-00002.gguf"), simulator(), 31);
}

TEST(SimulatedModel, DraftsAsTheTraceDoes) {
  EXPECT_LE(median(draft_errors(simulator(), 45)), kTinyFlashQ4Bound);
}

TEST(SimulatedModel, EmbedsAnImageAsTransformersDoes) { EXPECT_LE(tower_error(simulator()), kF16TowerBound); }

TEST(SimulatedModel, LendsTheTowerTheRoomOfItsExperts) {
  expect_tower_to_leave_experts_whole([] { return simulator(); });
}

struct SimulatedAmdModel : testing::TestWithParam<gpu::Simulator> {};

TEST_P(SimulatedAmdModel, GreetsAsTransformersDoes) {
  expect_close_to_transformers(one_case("tiny-flash-Q4", "greet"), simulator(GetParam().make()),
                               kTinyFlashQ4Bound, true);
}

TEST_P(SimulatedAmdModel, IsCloseWithMixedTypesAndDroppedBlocks) {
  expect_close_to_transformers(at_every_position("micro-merged"), simulator(GetParam().make()),
                               kMicroMergedBound, false);
}

INSTANTIATE_TEST_SUITE_P(On, SimulatedAmdModel, testing::ValuesIn(gpu::amd_simulators()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace varve::test
