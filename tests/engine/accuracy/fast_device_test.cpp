#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <format>

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "engine/accuracy/bounds.h"
#include "engine/support/crowd.h"
#include "engine/support/placements.h"
#include "engine/support/vision.h"
#include "support/fixtures.h"
#include "support/gpu_runtime.h"

namespace varve::test {
namespace {

class FastDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "cpu" && gpu::gpus().empty()) GTEST_SKIP() << "there is no GPU";
  }

  static engine::Device open() { return engine::open_device(engine::DeviceChoice::parse(GetParam()), 0); }

  /// On the GPU, or with each instruction set that this processor has.
  static std::vector<Measurement> measure(const Cases& cases) {
    if (GetParam() != "cpu") return {Measurement(cases, open())};
    std::vector<Measurement> measurements;
    for (const std::string& target : cpu::compiled_targets()) {
      engine::Device device = open();
      device.backend = cpu::make_backend(*device.threads, target);
      if (device.backend) measurements.emplace_back(cases, std::move(device));
    }
    return measurements;
  }

  /// Only logits of prompts are stored, so those of the answers come from the reference device.
  void expect_answers(const Cases& stored, float stored_median) const {
    EXPECT_LE(Measurement(stored, open()).of_prompts().median, stored_median);
    const Cases cases = at_every_position(stored);
    const Measurement measurement(cases, open());
    measurement.expect_within(kTinyFlashBounds.on(GetParam()));
    measurement.expect_greedy_tokens();
    Measurement(with_fault(cases, kModelFault, folder_), open())
        .expect_beyond(kTinyFlashBounds.on(GetParam()));
  }

  TemporaryFolder folder_;
};

// SSE2 is left out, since it has no fused multiply-add.
TEST(CpuTargets, GiveTheSameLogits) {
  const auto logits_of = [](const char* name) {
    std::vector<Logits> all;
    for (const std::string& target : cpu::compiled_targets()) {
      engine::Device device = engine::open_device(engine::DeviceChoice::parse("cpu"), 0);
      device.backend = cpu::make_backend(*device.threads, target);
      if (!device.backend || target == "SSE2") continue;
      LoadedModel model(fixture(name), std::move(device), {.context = 96, .chunk = 96});
      all.push_back(model.run(random_tokens(96, model.vocabulary(), 1), 64, 32));
    }
    return all;
  };
  for (const char* name : {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf",
                           "micro-qwen35moe-Q8_0.gguf", "micro-qwen35.gguf"}) {
    const std::vector<Logits> all = logits_of(name);
    if (all.size() < 2) GTEST_SKIP() << "this processor has neither AVX-VNNI nor AVX-512";
    EXPECT_EQ(std::ranges::count(all, all[0]), std::ssize(all)) << name;
  }
}

TEST_P(FastDevice, AnswersAsTransformersDoesUnlessAFaultIsPlanted) {
  expect_answers(*read_cases("tiny-flash-Q4"), kTinyFlashQ4Median);
}

TEST_P(FastDevice, AnswersAsTransformersDoesInQ8) {
  const std::optional<Cases> cases = read_cases("tiny-flash-Q8_0");
  if (!cases) GTEST_SKIP() << "set VARVE_EXTRA_FIXTURES to a folder with tiny-flash-Q8_0";
  expect_answers(*cases, kTinyFlashQ8Median);
}

TEST_P(FastDevice, IsCloseOnRandomModelsUnlessAFaultIsPlanted) {
  for (const auto& [name, bounds] : kRandomModelBounds) {
    const Cases cases = on_both_paths(at_every_position(*read_cases(name)));
    for (const Measurement& measurement : measure(cases)) measurement.expect_within(bounds.on(GetParam()));
    Measurement(with_fault(cases, kModelFault, folder_), open()).expect_beyond(bounds.on(GetParam()));
  }
}

TEST_P(FastDevice, AFaultAtATenthOfThePositionsIsCaughtWithoutTheMedian) {
  for (const auto& [name, bounds] : kRandomModelBounds) {
    Cases cases = at_every_position(*read_cases(name));
    // The last positions get their neighbours' tokens, as if a page of them were looked up one off.
    for (Case& c : cases.cases) std::rotate(c.greedy.begin(), c.greedy.begin() + 1, c.greedy.end());
    PathPercentiles only_p95 = bounds.on(GetParam());
    only_p95.prompt.median = only_p95.decode.median = INFINITY;
    Measurement(on_both_paths({cases.model, {cases.named("random-150")}}), open()).expect_beyond(only_p95);
  }
}

TEST_P(FastDevice, DecodeRowsIgnoreTheRestOfTheBatch) {
  // These cross into a second page, and past where the first two models begin to drop blocks.
  for (const char* name : {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf",
                           "micro-qwen35moe-Q8_0.gguf", "micro-qwen35.gguf"}) {
    SCOPED_TRACE(name);
    expect_rows_ignore_the_batch(fixture(name), open(), 61);
  }
}

TEST_P(FastDevice, SeesImagesAsTransformersDoes) {
  EXPECT_LE(tower_error(open()), GetParam() == "cpu" ? kTowerBounds.cpu : kTowerBounds.gpu);
  const std::vector<float> errors = vision_errors({.device = GetParam(), .context = 256});
  EXPECT_TRUE(is_within("a prompt with images", Percentiles::of(errors), kImageBounds.on(GetParam())));
  if (GetParam() != "cpu") expect_tower_to_leave_experts_whole(open);
}

TEST_P(FastDevice, StagesGiveTheBitsOfOneDevice) {
  const bool is_gpu = GetParam() != "cpu";
  for (const char* name :
       {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf", "micro-qwen35moe-Q8_0.gguf"})
    expect_stages_to_change_nothing(fixture(name), open, 24, is_gpu ? 5 : 0);
  expect_stages_to_change_nothing(fixture("micro-qwen35.gguf"), open, 24, 0);
  expect_batching_to_change_nothing(
      open, {.chats = 4, .turns = 4, .longest_message = 90, .longest_reply = 20}, 16, is_gpu, {2});
}

TEST_P(FastDevice, DraftsAsTheTraceDoesUnlessAFaultIsPlanted) {
  const auto is_close = [](std::string_view what, const std::vector<float>& errors) {
    return is_within(what, Percentiles::of(errors), kDraftBounds.on(GetParam()));
  };
  for (const int prompt_size : {1, 17, 40})
    EXPECT_TRUE(is_close("the draft block", draft_errors(open(), prompt_size)));
  const std::filesystem::path faulty = kDraftFault.plant(fixture("draft/mtp-tiny-flash-Q4.gguf"), folder_);
  EXPECT_FALSE(is_close("the draft block with a fault", draft_errors(open(), 17, "Q4", faulty)));
}

TEST_P(FastDevice, BatchedChatsGiveTheBitsOfTheirSoloRuns) {
  expect_batching_to_change_nothing(
      open, {.chats = 8, .turns = 4, .longest_message = 90, .longest_reply = 40}, 32, false);
  if (GetParam() == "cpu") return;
  expect_batching_to_change_nothing(
      open, {.chats = 8, .turns = 4, .longest_message = 90, .longest_reply = 40}, 32, true);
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
    EXPECT_TRUE(is_within(std::format("{} prompt rows and {} generated", prompt_size, kTokens - prompt_size),
                          Percentiles::of(errors), kNamedModelBound));
  }
}

struct Gpu : testing::Test {
  void SetUp() override {
    if (gpu::gpus().empty()) GTEST_SKIP() << "there is no GPU";
  }

  static engine::Device open() { return engine::open_device({}, 0); }
};

TEST_F(Gpu, GivesTheSameBitsWhereverTheExpertsAre) {
  for (const char* name :
       {"tiny-flash-Q4.gguf", "micro-merged-00001-of-00002.gguf", "micro-qwen35moe-Q8_0.gguf"}) {
    SCOPED_TRACE(name);
    expect_same_bits_wherever_experts_are(fixture(name), open, 64, 200);
  }
}

TEST_F(Gpu, GivesTheSameBitsWhereverReorderedExpertsAre) {
  const TemporaryFolder folder;
  expect_same_bits_wherever_experts_are(write_reorderable_model(folder.path()), open, 64, 200);
}

TEST_F(Gpu, GivesTheSameBitsWhereverANamedModelsExpertsAre) {
  const char* const path = std::getenv("VARVE_TEST_MODEL");
  if (path == nullptr) GTEST_SKIP() << "set VARVE_TEST_MODEL to a GGUF file";
  expect_same_bits_wherever_experts_are(path, open, 512, 100);
}

INSTANTIATE_TEST_SUITE_P(Devices, FastDevice, testing::Values("cpu", test::gpu_runtime()),
                         [](const testing::TestParamInfo<std::string>& test) { return test.param; });

}  // namespace
}  // namespace varve::test
