#include "engine/planner/speed.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "engine/support/flash_next.h"
#include "engine/support/rig.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

constexpr engine::Bandwidths kH100{3087e9, 51e9, 47e9};

/// A twin of Flash-Next, with the sizes that bench/make_twin.py prints.
struct FlashTwin {
  double token_bytes;
  double expert_bytes;

  /// With 0 slots, the experts are on the GPU.
  [[nodiscard]] double tokens_per_second(int slots, const engine::Bandwidths& bandwidths) const {
    const auto blob = static_cast<std::int64_t>(expert_bytes / (48 * 512));
    const engine::DecodeBytes bytes{.dense = token_bytes - expert_bytes * 10 / 512,
                                    .state = 226e6,
                                    .sizes = {.experts = {512, 10, std::vector(48, blob)}}};
    using Home = engine::Placement::Home;
    const engine::StagePlan stage{
        .config = flash_next(),
        .plan = {.placement = {.home = slots > 0 ? Home::kCached : Home::kDevice, .slots = slots}}};
    return 1 / engine::step_seconds(engine::step_work(stage, bytes, {}), bandwidths).total();
  }
};

constexpr FlashTwin kQ2Twin{4.03e9, 33.97e9};
constexpr FlashTwin kIq3Twin{5.19e9, 50.2e9};

TEST(Speed, IsWithinATenthOfTheRunsInThePageOnPerformance) {
  const auto expect_near = [](double derived, double measured) {
    EXPECT_NEAR(derived / measured, 1, 0.1) << measured;
  };
  expect_near(kIq3Twin.tokens_per_second(0, {4630e9}), 298.3);
  expect_near(kQ2Twin.tokens_per_second(0, {4630e9}), 329.1);
  expect_near(kIq3Twin.tokens_per_second(0, kH100), 264.0);
  for (const auto& [slots, measured] :
       {std::pair{6217, 132.6}, {9324, 170.2}, {15538, 232.5}, {21752, 248.1}})
    expect_near(kQ2Twin.tokens_per_second(slots, kH100), measured);
  for (const auto& [slots, measured] : {std::pair{3780, 87.4}, {5881, 108.5}, {10084, 151.9}, {14288, 194.9}})
    expect_near(kIq3Twin.tokens_per_second(slots, kH100), measured);
}

RC_GTEST_PROP(Speed, NeverFallsWithALargerCacheOrMoreBandwidth, ()) {
  const auto among = [](int low, int high) { return *rc::gen::resize(100, rc::gen::inRange(low, high)); };
  const int slots = among(1, 12000);
  const engine::Bandwidths slow{1e9 * among(300, 1000), 1e9 * among(20, 90), 1e9 * among(6, 50)};
  const engine::Bandwidths fast{slow.gpu + 1e9 * among(0, 99), slow.ram + 1e9 * among(0, 9),
                                slow.pcie + 1e9 * among(0, 9)};
  RC_ASSERT(kQ2Twin.tokens_per_second(slots + among(0, 12000), fast) >=
            kQ2Twin.tokens_per_second(slots, slow));
}

class StepWork : public testing::Test {
 protected:
  engine::StepWork work_of(const std::filesystem::path& path, const std::filesystem::path& mtp,
                           Settings settings, const engine::StepShape& shape) {
    const gguf::ModelFile file = gguf::ModelFile::open(path);
    settings.context = 64;
    settings.prefill = 4;
    settings.kv = "f16";
    settings.parallel = 1;
    stage_ = engine::split_layers(file, config_with(file, mtp), settings, {&device_, 1})[0];
    return engine::step_work(stage_, engine::DecodeBytes::of(file, stage_, 9), shape);
  }

  static double bytes_of(const engine::StepWork& work) {
    return work.gpu_bytes + work.cpu_bytes + work.missed_bytes;
  }

  engine::DeviceInfo device_{.vram = kPlenty, .ram = {16 * kPlenty, 16 * kPlenty}};
  engine::StagePlan stage_;
};

TEST_F(StepWork, OffloadMovesBytesAndLosesNone) {
  const std::filesystem::path dense = fixture("micro-qwen35.gguf");
  const engine::StepWork whole = work_of(dense, {}, {}, {});
  const engine::StepWork split = work_of(dense, {}, {.vram = stage_.plan.vram() - 1}, {});
  EXPECT_DOUBLE_EQ(split.cpu_bytes, static_cast<double>(stage_.plan.host.dense));
  EXPECT_EQ(split.round_trips, stage_.plan.placement.sublayers.offloaded);
  EXPECT_GT(split.round_trips, 0);
  EXPECT_DOUBLE_EQ(bytes_of(split), bytes_of(whole));

  const engine::StepWork resident = work_of(demo_model(), demo_mtp(), {}, {.drafts = 3});
  const engine::StepWork cached = work_of(demo_model(), demo_mtp(), {.expert_cache = 8}, {.drafts = 3});
  EXPECT_GT(cached.missed_bytes, 0);
  EXPECT_DOUBLE_EQ(bytes_of(cached), bytes_of(resident));

  device_.is_host = true;
  EXPECT_DOUBLE_EQ(work_of(demo_model(), demo_mtp(), {}, {.drafts = 3}).cpu_bytes, bytes_of(resident));
}

TEST_F(StepWork, ARunsOwnCountsTakeThePlaceOfTheModelsGuesses) {
  const Settings settings{.expert_cache = 8};
  EXPECT_EQ(work_of(demo_model(), {}, settings, {.hit_rate = 1}).missed_bytes, 0);
  EXPECT_DOUBLE_EQ(work_of(demo_model(), {}, settings, {.experts = 20, .hit_rate = 0.75}).missed_bytes,
                   work_of(demo_model(), {}, settings, {.experts = 5, .hit_rate = 0}).missed_bytes);
}

TEST_F(StepWork, DraftsReadOnlyTheirShareOfTheHead) {
  const auto bytes_with = [&](double share) {
    return bytes_of(work_of(demo_model(), demo_mtp(), {}, {.drafts = 2, .draft_head_share = share}));
  };
  const gguf::ModelFile file = gguf::ModelFile::open(demo_model());
  const auto head = static_cast<double>(file.tensor("output.weight").bytes.size());
  EXPECT_DOUBLE_EQ(bytes_with(1) - bytes_with(0.25), 2 * 0.75 * head);
}

TEST_F(StepWork, OnlyWhatTheFileCacheCannotHoldComesFromTheDisk) {
  device_.is_host = true;
  EXPECT_EQ(work_of(demo_model(), {}, {}, {}).disk_bytes, 0);
  device_.ram.available = 0;
  EXPECT_GT(work_of(demo_model(), {}, {}, {}).disk_bytes, static_cast<double>(stage_.plan.file.dense));
}

}  // namespace
}  // namespace varve::test
