#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace varve {
namespace {

constexpr std::uint16_t kLargest = 0x7BFF;
constexpr std::uint16_t kSign = 0x8000;

TEST(HalfTest, EveryValueWidensAsTheCompilersTypeDoes) {
  for (int i = 0; i <= 0xFFFF; ++i) {
    const auto bits = static_cast<std::uint16_t>(i);
    const auto expected = static_cast<float>(bits_as<_Float16>(bits));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(from_f16(bits))) << i;
    } else {
      ASSERT_EQ(bits_as<std::uint32_t>(from_f16(bits)), bits_as<std::uint32_t>(expected)) << i;
    }
  }
}

TEST(HalfTest, RoundsAsTheCompilersTypeDoesAroundEveryValueAndTie) {
  for (std::uint16_t bits = 0; bits < kLargest; ++bits) {
    const float low = from_f16(bits);
    const float high = from_f16(bits + 1);
    const float tie = (low + high) / 2;
    for (const float value : {low, std::nextafter(low, high), std::nextafter(tie, low), tie,
                              std::nextafter(tie, high), std::nextafter(high, low)}) {
      ASSERT_EQ(to_f16(value), bits_as<std::uint16_t>(static_cast<_Float16>(value))) << value;
      ASSERT_EQ(to_f16(-value), bits_as<std::uint16_t>(static_cast<_Float16>(-value))) << -value;
    }
  }
}

TEST(HalfTest, ValuesBeyondTheRangeBecomeTheLargest) {
  for (const float value : {65504.0F, 65520.0F, 1e30F, std::numeric_limits<float>::infinity()}) {
    EXPECT_EQ(to_f16(value), kLargest);
    EXPECT_EQ(to_f16(-value), kLargest | kSign);
  }
}

}  // namespace
}  // namespace varve
