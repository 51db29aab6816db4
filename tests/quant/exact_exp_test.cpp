#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/exact_expert.h"

namespace varve::ops::exact {
namespace {

TEST(ExactExpTest, StaysWithinItsBound) {
  constexpr double kBound = 3e-7;
  constexpr int kSteps = 1'000'003;
  for (int step = -kSteps; step <= kSteps; ++step) {
    const auto x = static_cast<float>(double{kExpLimit} * step / kSteps);
    ASSERT_LE(std::abs(exp(x) / std::exp(double{x}) - 1), kBound) << x;
  }
}

TEST(ExactExpTest, ClampsItsArgument) {
  for (const float x : {kExpLimit + 1, 1e30F, std::numeric_limits<float>::infinity()}) {
    EXPECT_EQ(exp(x), exp(kExpLimit));
    EXPECT_EQ(exp(-x), exp(-kExpLimit));
  }
}

}  // namespace
}  // namespace varve::ops::exact
