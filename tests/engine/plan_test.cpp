#include "engine/plan.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <sstream>

#include "engine/device.h"
#include "engine/support/errors.h"
#include "engine/support/flash_next.h"

namespace varve::engine {
namespace {

using test::flash_next;
using test::refuses_with;

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

DeviceFacts card(std::int64_t free_bytes) {
  return {.description = "cuda:0 (Test)", .memory = {free_bytes, free_bytes}};
}

TEST(Plan, FlashNextTakesUnder3GBBeyondWeightsAndCache) {
  const Plan plan = plan_memory(flash_next(), 50 * kGiB, {.context = 32768}, 1, card(78 * kGiB));
  EXPECT_EQ(plan.capacity.chunk, 4096);
  EXPECT_EQ(plan.footprint.pages, std::int64_t{32768} * (24576 + 768));
  EXPECT_LT(plan.footprint.slots + plan.footprint.activations, 1'400'000'000);
  EXPECT_LT(plan.bytes() - plan.weights - plan.footprint.pages, 3'000'000'000);
}

TEST(Plan, WeightsOnTheHostMayExceedItsMemory) {
  const DeviceFacts host{.is_host = true, .memory = {.free_bytes = 0, .total_bytes = 8 * kGiB}};
  EXPECT_EQ(plan_memory(flash_next(), 50 * kGiB, {.context = 32768}, 1, host).capacity.chunk, 512);
}

TEST(Plan, RefusesWithNumbers) {
  EXPECT_THAT([] { plan_memory(flash_next(), 50 * kGiB, {.context = 32768}, 1, card(12 * kGiB)); },
              refuses_with("cuda:0 (Test)", "has 12.00", "50.00 weights", "0.77 KV cache", "--device cpu"));
}

RC_GTEST_PROP(Plan, FitsOrSuggestsFlagsThatDo, ()) {
  const DeviceFacts device = card(11 * kGiB + (*rc::gen::inRange<std::int64_t>(0, 8192) << 20));
  Settings settings{.context = *rc::gen::inRange(1, 262145), .prefill = *rc::gen::inRange(0, 20000)};
  try {
    plan_memory(flash_next(), 10 * kGiB, settings, 1, device);
  } catch (const Error& error) {
    RC_ASSERT(error.kind() == Error::Kind::kOutOfMemory);
    std::string word;
    std::istringstream remedy(error.remedy());
    RC_ASSERT(static_cast<bool>(remedy >> word >> word >> settings.context >> word >> settings.prefill));
  }
  RC_ASSERT(plan_memory(flash_next(), 10 * kGiB, settings, 1, device).bytes() <= device.memory.free_bytes);
}

TEST(Settings, ContextIsTheModelsUpTo32K) {
  model::Geometry geometry = flash_next();
  EXPECT_EQ(checked_settings({}, geometry, "m").context, 32768);
  EXPECT_EQ(checked_settings({.context = 262144}, geometry, "m").context, 262144);
  EXPECT_THAT([&] { checked_settings({.context = 262145}, geometry, "m.gguf"); },
              refuses_with("m.gguf", "262144", "YaRN"));
  EXPECT_THAT([&] { checked_settings({.prefill = -1}, geometry, "m"); }, refuses_with("--prefill"));
  geometry.max_context = 4096;
  EXPECT_EQ(checked_settings({}, geometry, "m").context, 4096);
}

TEST(DeviceChoice, TakesNamesAsPeopleTypeThem) {
  using enum DeviceChoice::Kind;
  EXPECT_THAT(DeviceChoice::parse("CUDA:12"), testing::FieldsAre(kCuda, 12));
  EXPECT_THAT(DeviceChoice::parse("cuda"), testing::FieldsAre(kCuda, 0));
  EXPECT_EQ(DeviceChoice::parse("Cpu").kind, kCpu);
  for (const char* name : {"", "cuda:", "cuda:-1", "cuda:0x", "cuda:99999999999", "metal"}) {
    EXPECT_THAT([&] { DeviceChoice::parse(name); }, refuses_with("--device")) << name;
  }
}

}  // namespace
}  // namespace varve::engine
