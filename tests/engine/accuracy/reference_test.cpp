#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <tuple>

#include "engine/support/loaded_model.h"
#include "engine/support/vision.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

using FixtureAndPrefill = std::tuple<std::string, int>;

class Reference : public testing::TestWithParam<FixtureAndPrefill> {};

TEST_P(Reference, MatchesTransformersAtEveryStoredPosition) {
  const auto& [name, prefill] = GetParam();
  const std::optional<Cases> cases = read_cases(name);
  if (!cases) GTEST_SKIP() << "set VARVE_EXTRA_FIXTURES to a folder with " << name;

  LoadedModel model(cases->model, reference_device(), {.context = 1024, .chunk = prefill});
  float largest = 0;
  for (const Case& c : cases->cases) {
    std::vector<Token> tokens = c.fed();
    tokens.resize(c.logits_from + c.logits.size());
    const std::vector<float> errors = row_errors(model.run(tokens, tokens.size(), c.logits_from), c.logits);
    const auto worst = std::ranges::max_element(errors);
    EXPECT_LE(*worst, 1e-3F) << c.name << " at position " << c.logits_from + (worst - errors.begin());
    largest = std::max(largest, *worst);
  }
  std::cout << "largest logit error " << largest << '\n';
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Reference,
                         testing::Combine(testing::Values("micro-merged", "micro-qwen35moe-Q8_0",
                                                          "micro-qwen35", "micro-yarn", "tiny-flash-Q4",
                                                          "tiny-flash-Q8_0"),
                                          testing::Values(1, 7, 512)),
                         [](const testing::TestParamInfo<FixtureAndPrefill>& test) {
                           std::string name = std::get<0>(test.param);
                           std::ranges::replace(name, '-', '_');
                           return name + "_prefill_" + std::to_string(std::get<1>(test.param));
                         });

TEST(ReferenceDrafts, MatchTheTrace) {
  for (const int prompt_size : {1, 17, 40})
    EXPECT_LE(std::ranges::max(draft_errors(reference_device(), prompt_size)), 1e-3F);
}

TEST(ReferenceDrafts, MatchTheTraceWithTheirOwnEmbeddingAndHead) {
  if (!extra_fixture("mtp-tiny-flash-Q8_0.gguf"))
    GTEST_SKIP() << "set VARVE_EXTRA_FIXTURES to a folder with mtp-tiny-flash-Q8_0";
  EXPECT_LE(std::ranges::max(draft_errors(reference_device(), 17, "Q8_0")), 1e-3F);
}

TEST(ReferenceImages, MatchTransformersFromPixelsToLogits) {
  EXPECT_LE(tower_error(reference_device()), 1e-5);
  for (const int prefill : {1, 48, 512}) {
    const float error =
        std::ranges::max(vision_errors({.device = "reference", .context = 256, .prefill = prefill}));
    std::cout << "largest error with images: " << error << '\n';
    EXPECT_LE(error, 1e-3);
  }
}

}  // namespace
}  // namespace varve::test
