#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "engine/accuracy/bounds.h"
#include "engine/support/crowd.h"
#include "engine/support/placements.h"
#include "engine/support/vision.h"
#include "gpu/backend.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

class FastDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cpu" && gpu::cards().empty()) GTEST_SKIP() << "there is no card";
  }

  static engine::Device open() { return engine::open_device(engine::DeviceChoice::parse(GetParam()), 0); }
};

TEST_P(FastDevice, AnswersAsTransformersDoes) {
  expect_close_to_transformers(*read_cases("tiny-flash-Q4"), open(), kTinyFlashQ4Bound, true);
}

TEST_P(FastDevice, AnswersAsTransformersDoesInQ8) {
  const std::optional<Cases> cases = read_cases("tiny-flash-Q8_0");
  if (!cases) GTEST_SKIP() << "set VARVE_EXTRA_FIXTURES to a folder with tiny-flash-Q8_0";
  expect_close_to_transformers(*cases, open(), kTinyFlashQ8Bound, true);
}

TEST_P(FastDevice, IsCloseOnRandomModels) {
  expect_close_to_transformers(at_every_position("micro-merged"), open(), kMicroMergedBound, false);
  expect_close_to_transformers(at_every_position("micro-qwen35moe-Q8_0"), open(), kMicroMoeBound, false);
  expect_close_to_transformers(at_every_position("micro-qwen35"), open(), kOtherModelBound, false);
  expect_close_to_transformers(at_every_position("micro-yarn"), open(), kOtherModelBound, false);
}

TEST_P(FastDevice, GeneratedRowsIgnoreTheirCompany) {
  // These cross into a second page, and past where the first two models begin to drop blocks.
  for (const char* name : {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf",
                           "micro-qwen35moe-Q8_0.gguf", "micro-qwen35.gguf"}) {
    SCOPED_TRACE(name);
    expect_rows_ignore_company(fixture(name), open(), 61);
  }
}

TEST_P(FastDevice, SeesImagesAsTransformersDoes) {
  EXPECT_LE(tower_error(open()), GetParam() == "cpu" ? kInt8TowerBound : kF16TowerBound);
  EXPECT_LE(median(vision_errors({.device = GetParam(), .context = 256})), kOtherModelBound);
  if (GetParam() != "cpu") expect_tower_to_leave_experts_whole(open);
}

TEST_P(FastDevice, StagesGiveTheBitsOfOneDevice) {
  const bool is_card = GetParam() != "cpu";
  for (const char* name :
       {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf", "micro-qwen35moe-Q8_0.gguf"})
    expect_stages_to_change_nothing(fixture(name), open, 24, is_card ? 5 : 0);
  expect_stages_to_change_nothing(fixture("micro-qwen35.gguf"), open, 24, 0);
  expect_company_to_change_nothing(open, {.chats = 4, .turns = 4, .longest_message = 90, .longest_reply = 20},
                                   16, is_card, {2});
}

TEST_P(FastDevice, DraftsAsTheTraceDoes) {
  for (const int prompt_size : {1, 17, 40}) {
    const float error = median(draft_errors(open(), prompt_size));
    std::cout << "median error of the draft block's logits: " << error << '\n';
    EXPECT_LE(error, kTinyFlashQ4Bound);
  }
}

TEST_P(FastDevice, ChatsInCompanyGiveTheBitsOfTheirSoloRuns) {
  expect_company_to_change_nothing(open, {.chats = 8, .turns = 4, .longest_message = 90, .longest_reply = 40},
                                   32, false);
  if (GetParam() == "cpu") return;
  expect_company_to_change_nothing(open, {.chats = 8, .turns = 4, .longest_message = 90, .longest_reply = 40},
                                   32, true);
}

/// For a model with the real shapes, such as a twin of four layers.
TEST_P(FastDevice, AgreesWithTheReferenceOnANamedModel) {
  const char* const path = std::getenv("VARVE_TEST_MODEL");
  if (path == nullptr) GTEST_SKIP() << "set VARVE_TEST_MODEL to a GGUF file";
  constexpr int kTokens = 88;
  constexpr int kLogitsFrom = kTokens - 16;
  constexpr model::Capacity kCapacity{.context = kTokens, .chunk = kTokens};

  LoadedModel model(path, open(), kCapacity);
  const std::vector<Token> tokens = random_tokens(kTokens, model.vocabulary(), 1);
  static const Logits expected =
      LoadedModel(path, reference_device(), kCapacity).run(tokens, kTokens, kLogitsFrom);
  for (const int prompt_size : {kTokens, kLogitsFrom, 0}) {
    const std::vector<float> errors = row_errors(model.run(tokens, prompt_size, kLogitsFrom), expected);
    std::cout << prompt_size << " prompt rows and " << kTokens - prompt_size
              << " generated: median logit error " << median(errors) << " and largest "
              << std::ranges::max(errors) << '\n';
    EXPECT_LE(median(errors), kOtherModelBound);
  }
}

struct Card : testing::Test {
  void SetUp() override {
    if (gpu::cards().empty()) GTEST_SKIP() << "there is no card";
  }

  static engine::Device open() { return engine::open_device({}, 0); }
};

TEST_F(Card, GivesTheSameBitsWhereverTheExpertsAre) {
  for (const char* name :
       {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf", "micro-qwen35moe-Q8_0.gguf"}) {
    SCOPED_TRACE(name);
    expect_same_bits_wherever_experts_are(fixture(name), open, 64, 200);
  }
}

TEST_F(Card, GivesTheSameBitsWhereverANamedModelsExpertsAre) {
  const char* const path = std::getenv("VARVE_TEST_MODEL");
  if (path == nullptr) GTEST_SKIP() << "set VARVE_TEST_MODEL to a GGUF file";
  expect_same_bits_wherever_experts_are(path, open, 512, 100);
}

INSTANTIATE_TEST_SUITE_P(Devices, FastDevice,
                         testing::Values("cpu", gpu::runtime_name() == "hip" ? "hip" : "cuda"),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace varve::test
