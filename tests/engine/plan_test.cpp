#include "engine/planner/plan.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <sstream>

#include "engine/device/device.h"
#include "engine/planner/settings.h"
#include "engine/support/errors.h"
#include "engine/support/flash_next.h"

namespace varve::engine {
namespace {

using test::flash_next;
using test::refuses_with;
using testing::ElementsAre;
using testing::HasSubstr;
using Home = Placement::Home;

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

/// Returns roughly the sizes of Flash-Next IQ3_S.
WeightSizes flash_sizes() {
  WeightSizes sizes{
      .dense = 4'200'000'000, .experts = {.experts = 512, .used = 10}, .tables = 29'000'000'000};
  for (int layer = 0; layer < 48; ++layer)
    sizes.experts.blob_bytes.push_back((7000 + layer % 3 * 1000) * std::int64_t{256});
  return sizes;
}

DeviceInfo pc(std::int64_t vram, std::int64_t ram = 64 * kGiB) {
  return {.description = "cuda:0 (Test)", .vram = vram, .ram = {ram - 3 * kGiB, ram}, .threads = 6};
}

DeviceInfo cpu_alone(std::int64_t ram) { return {.is_host = true, .ram = {ram, ram}}; }

Plan flash_plan(const Settings& settings, const DeviceInfo& device) {
  return plan_memory(flash_next(), flash_sizes(), settings, device);
}

TEST(Plan, FlashNextTakesUnder3GBBeyondWeightsAndCache) {
  const Plan plan = flash_plan({.context = 32768, .kv = "f16", .parallel = 1}, pc(78 * kGiB));
  EXPECT_EQ(plan.placement.home, Home::kDevice);
  EXPECT_EQ(plan.capacity.chunk, 4096);
  EXPECT_EQ(plan.device.kv, std::int64_t{32768} * (24576 + 768));
  EXPECT_LT(plan.vram() - plan.device.dense - plan.device.experts - plan.device.kv, 3'000'000'000);
}

TEST(Plan, UnderACapThePromptCacheLeavesRoomForLargeRequests) {
  Settings capped{.context = 4096, .parallel = 1};
  capped.ram = 64 * kGiB;
  capped.cache_ram = 64 * kGiB;
  const Plan plan = flash_plan(capped, cpu_alone(256 * kGiB));
  EXPECT_EQ(capped.ram - plan.ram(), 128 << 20);
}

TEST(Plan, AGpuWithTheWholeModelLooksAheadInRamThatIsLeftOver) {
  WeightSizes sizes = flash_sizes();
  sizes.embeddings = kGiB;
  const auto plan_for = [&](const DeviceInfo& device) {
    return plan_memory(flash_next(), sizes, {}, device);
  };
  const Plan roomy = plan_for(pc(78 * kGiB));
  const Plan tight = plan_for(pc(78 * kGiB, 14 * kGiB));
  EXPECT_TRUE(roomy.placement.looks_ahead);
  EXPECT_FALSE(tight.placement.looks_ahead);
  EXPECT_GT(roomy.host.program, tight.host.program + kGiB);
  EXPECT_FALSE(plan_for(pc(12 * kGiB, 256 * kGiB)).placement.looks_ahead);
  EXPECT_FALSE(plan_for(cpu_alone(256 * kGiB)).placement.looks_ahead);
}

TEST(Plan, AGamingPcGetsAnAgentsContextAndACacheInAllTheRest) {
  const Plan plan = flash_plan({}, pc(12 * kGiB));
  EXPECT_EQ(plan.placement.home, Home::kCached);
  EXPECT_EQ(plan.capacity.context, 131072);
  EXPECT_EQ(plan.capacity.chunk, 4096);
  EXPECT_EQ(plan.capacity.kv_format, ops::KvFormat::kQ8);
  EXPECT_EQ(plan.placement.layers_in_ram, 48);
  EXPECT_GT(plan.device.cache, 7 * kGiB);
  EXPECT_TRUE(plan.notes.empty());
}

TEST(Plan, BatchingCostsALoneRequestNextToNothing) {
  for (const std::int64_t gibibytes : {7, 8, 12, 24, 56, 78}) {
    const Plan alone = flash_plan({.parallel = 1}, pc(gibibytes * kGiB));
    const Plan shared = flash_plan({}, pc(gibibytes * kGiB));
    EXPECT_TRUE(gibibytes < 12 || gibibytes == 56 || shared.capacity.sequences == 4);
    EXPECT_EQ(std::tie(shared.capacity.context, shared.capacity.chunk, shared.placement.home),
              std::tie(alone.capacity.context, alone.capacity.chunk, alone.placement.home));
    EXPECT_GE(shared.placement.slots, alone.placement.slots - 8);
  }
}

TEST(Plan, SaysWhatItGaveUp) {
  EXPECT_THAT(flash_plan({.cache_ram = 40 * kGiB}, pc(12 * kGiB)).notes,
              ElementsAre(HasSubstr("--cache-ram does not fit")));
  EXPECT_THAT(flash_plan({.cache_ram = 1 << 20}, pc(12 * kGiB)).notes,
              ElementsAre(HasSubstr("no room for one checkpoint")));
  EXPECT_THAT(flash_plan({.expert_cache = 20000}, pc(12 * kGiB)).notes,
              ElementsAre(HasSubstr("--expert-cache 20000 does not fit")));
  EXPECT_THAT(flash_plan({}, pc(7 * kGiB)).notes, ElementsAre(HasSubstr("since 131072 do not fit")));
  EXPECT_THAT(flash_plan({}, pc(12 * kGiB, 32 * kGiB)).notes,
              ElementsAre(testing::ContainsRegex("read from the file.* ms to a token")));
}

TEST(Plan, WeightsOnTheHostMayExceedItsMemory) {
  EXPECT_EQ(flash_plan({.context = 32768}, cpu_alone(8 * kGiB)).capacity.chunk, 512);
  const Plan capped = flash_plan({.ram = 24 * kGiB}, cpu_alone(64 * kGiB));
  EXPECT_EQ(capped.placement.home, Home::kMapped);
  EXPECT_GT(capped.placement.layers_in_ram, 0);
  EXPECT_LE(capped.ram(), 24 * kGiB);
}

TEST(Plan, RefusesWithNumbers) {
  EXPECT_THAT(
      [] { flash_plan({.context = 32768}, pc(4 * kGiB)); },
      refuses_with("cuda:0 (Test)", "VRAM and has 4.00", "3.91 weights", "0.41 KV cache", "--device cpu"));
  EXPECT_THAT([] { flash_plan({.vram = 4 * kGiB}, pc(12 * kGiB)); }, refuses_with("allow --vram 6"));
  EXPECT_THAT([] { flash_plan({.ram = kGiB / 2}, pc(12 * kGiB)); },
              refuses_with("RAM and has 0.50", "allow --ram 1"));
}

std::int64_t mebibytes_within(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(least, most)) << 20;
}

Settings any_settings() {
  const auto perhaps = [](auto value) { return *rc::gen::arbitrary<bool>() ? value : decltype(value){}; };
  const auto up_to = [](int most) { return *rc::gen::resize(100, rc::gen::inRange(1, most + 1)); };
  return {.context = perhaps(up_to(262144)),
          .prefill = perhaps(up_to(20000)),
          .parallel = perhaps(up_to(8)),
          .cache_ram = perhaps(mebibytes_within(1, 30000)),
          .vram = perhaps(mebibytes_within(3000, 14000)),
          .ram = perhaps(mebibytes_within(500, 70000)),
          .expert_cache = perhaps(std::optional(up_to(30000) - 1))};
}

/// Applies the flags of one of a refusal's remedies.
Settings following(Settings settings, const std::string& remedy) {
  std::istringstream words(remedy);
  double gibibytes = 0;
  for (std::string word; words >> word;) {
    if (word == "--context") words >> settings.context;
    if (word == "--parallel") settings.parallel = 1;
    if (word == "--prefill") words >> settings.prefill;
    if (word == "--vram" && words >> gibibytes) settings.vram = static_cast<std::int64_t>(gibibytes * kGiB);
    if (word == "--ram" && words >> gibibytes) settings.ram = static_cast<std::int64_t>(gibibytes * kGiB);
  }
  return settings;
}

void assert_within_settings(const Plan& plan, const Settings& settings, const DeviceInfo& device) {
  RC_ASSERT(plan.vram() <= device.vram && (settings.vram == 0 || plan.vram() <= settings.vram));
  RC_ASSERT(plan.ram() <= device.ram.total && (settings.ram == 0 || plan.ram() <= settings.ram));
  RC_ASSERT(settings.context == 0 || plan.capacity.context == settings.context);
  RC_ASSERT(settings.prefill == 0 ||
            plan.capacity.chunk == std::min(settings.prefill, plan.capacity.context));
  RC_ASSERT(settings.parallel == 0 || plan.capacity.sequences == settings.parallel);
  RC_ASSERT(plan.capacity.pages() >= plan.capacity.pages_per_sequence());
  RC_ASSERT(settings.cache_ram == 0 || plan.placement.cache_ram <= settings.cache_ram);
  RC_ASSERT(plan.device.kv + plan.device.workspace <= plan.device.pool);
}

void assert_sound(const Settings& settings, const DeviceInfo& device) {
  const Plan plan = flash_plan(settings, device);
  const ExpertShape shape = flash_sizes().experts;
  assert_within_settings(plan, settings, device);
  if (plan.placement.home != Home::kCached) return;
  RC_ASSERT(plan.placement.slots <= settings.expert_cache.value_or(shape.keys()));
  RC_ASSERT(shape.slot_bytes(plan.placement.slots) + shape.spare_bytes() <= plan.placement.pool_bytes);
  RC_ASSERT(plan.host.experts + plan.file.experts == shape.layer_bytes(48));
}

/// Checks the plan for any settings or, if they are refused, the plan for each remedy.
void assert_sound_or_remedied(void (*check)(const Settings&, const DeviceInfo&), const DeviceInfo& device) {
  const Settings settings = any_settings();
  try {
    check(settings, device);
  } catch (const Error& error) {
    RC_ASSERT(error.kind() == Error::Kind::kOutOfMemory);
    const std::string remedy = error.remedy();
    const std::size_t second = std::min(remedy.find(" or allow"), remedy.size());
    check(following(settings, remedy.substr(0, second)), device);
    if (second < remedy.size()) check(following(settings, remedy.substr(second)), device);
  }
}

RC_GTEST_PROP(Plan, KeepsToItsCapsOrSuggestsFlagsThatFit, ()) {
  assert_sound_or_remedied(
      assert_sound, *rc::gen::element(pc(mebibytes_within(7000, 80000), mebibytes_within(8000, 130000)),
                                      pc(8 * kGiB), cpu_alone(64 * kGiB)));
}

RC_GTEST_PROP(Plan, MoreVramNeverGivesLess, ()) {
  const std::int64_t vram = mebibytes_within(6500, 50000);
  const Plan less = flash_plan({}, pc(vram));
  const Plan more = flash_plan({}, pc(vram + mebibytes_within(0, 2000)));
  RC_ASSERT(more.capacity.context >= less.capacity.context);
  RC_ASSERT(more.placement.slots >= less.placement.slots);
}

/// The config of the published dense 27B.
model::ModelConfig dense_27b() {
  model::ModelConfig config{
      .vocabulary = 248320,
      .max_context = 262144,
      .hidden_size = 5120,
      .delta_net = {.key_heads = 16, .value_heads = 48, .head_dim = 128, .conv_kernel = 4},
      .attention = {.heads = 24, .kv_heads = 4, .head_dim = 256},
      .feed_forward = {.shared_width = 17408},
      .rope = {.pairs = 32}};
  for (int layer = 0; layer < 64; ++layer)
    config.layers.push_back(layer % 4 == 3 ? model::LayerKind::kDenseAttention : model::LayerKind::kDeltaNet);
  return config;
}

/// Returns roughly its sizes at Q4.
WeightSizes dense_sizes() {
  WeightSizes sizes{.dense = 1'150'000'000, .tables = 700'000'000};
  for (int index = 0; index < 128; ++index) {
    sizes.dense += sizes.sublayers.bytes.emplace_back(index < 64 ? 150'000'000 + index % 2 * 23'000'000
                                                                 : 60'000'000 + index % 4 * 7'000'000);
  }
  return sizes;
}

Plan dense_plan(const Settings& settings, const DeviceInfo& device) {
  return plan_memory(dense_27b(), dense_sizes(), settings, device);
}

TEST(DensePlan, The27BRunsOnAGamingPcWithAnAgentsContext) {
  for (const std::int64_t gibibytes : {7, 11, 12}) {
    const Plan plan = dense_plan({}, pc(gibibytes * kGiB, 32 * kGiB));
    EXPECT_EQ(plan.capacity.context, 32768);
    EXPECT_EQ(plan.placement.sublayers.offloaded > 64, gibibytes == 7);
    EXPECT_EQ(plan.file.dense, 0);
    EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("larger than the GPU"), HasSubstr("a longer --context")));
  }
  EXPECT_EQ(dense_plan({.context = 131072}, pc(12 * kGiB)).capacity.context, 131072);
}

TEST(DensePlan, SaysWhatRamCannotHoldAndRefusesWhatTheGpuCannot) {
  const Plan plan = dense_plan({.ram = 4 * kGiB}, pc(12 * kGiB));
  EXPECT_GT(std::min(plan.host.dense, plan.file.dense), 0);
  EXPECT_TRUE(plan.placement.sublayers.releases_file);
  EXPECT_THAT(plan.notes, testing::Contains(HasSubstr("read from the file")));
  EXPECT_THAT([] { dense_plan({.context = 262144}, pc(8 * kGiB)); },
              refuses_with("1.07 weights", "8.25 KV cache", "try --context 131072"));
}

void assert_dense_plan_sound(const Settings& settings, const DeviceInfo& device) {
  const Plan plan = dense_plan(settings, device);
  assert_within_settings(plan, settings, device);
  const WeightSizes sizes = dense_sizes();
  const auto& [offloaded, in_ram, releases_file] = plan.placement.sublayers;
  RC_ASSERT(plan.device.dense + plan.host.dense + plan.file.dense == sizes.dense);
  RC_ASSERT(in_ram <= offloaded && plan.host.dense == sizes.sublayers.total_bytes(in_ram));
  RC_ASSERT(plan.host.dense == 0 || plan.ram() <= device.ram.available);
  RC_ASSERT(plan.device.workspace >=
            chunk_workspace(dense_27b(), plan.capacity, 1, sizes.sublayers.layer_bytes(offloaded)));
  // No further sublayer would fit on the GPU.
  if (offloaded > 1) RC_ASSERT(plan.vram() + sizes.sublayers.bytes[offloaded - 1] > plan.vram_limit);
}

RC_GTEST_PROP(DensePlan, KeepsToItsCapsOrSuggestsFlagsThatFit, ()) {
  assert_sound_or_remedied(assert_dense_plan_sound,
                           pc(mebibytes_within(4000, 26000), mebibytes_within(8000, 66000)));
}

RC_GTEST_PROP(DensePlan, AModelThatFitsInAnyWayHasNoLayersOnTheCpu, ()) {
  Settings settings = any_settings();
  settings.vram = 0;
  const DeviceInfo device = pc(mebibytes_within(15000, 30000));
  WeightSizes whole = dense_sizes();
  whole.sublayers = {};
  const std::optional<Plan> resident = try_plan(dense_27b(), whole, settings, device);
  if (!resident) return;
  const Plan plan = dense_plan(settings, device);
  RC_ASSERT(plan.placement.sublayers.offloaded == 0 && plan.capacity.context == resident->capacity.context);
  RC_ASSERT(plan.vram() == resident->vram() && plan.ram() == resident->ram() &&
            plan.notes == resident->notes);
}

RC_GTEST_PROP(DensePlan, MoreVramNeverLeavesMoreToTheCpu, ()) {
  const std::int64_t vram = mebibytes_within(5000, 20000);
  const auto offloaded = [](std::int64_t bytes) {
    return dense_plan({.context = 32768}, pc(bytes)).placement.sublayers.offloaded;
  };
  RC_ASSERT(offloaded(vram + mebibytes_within(0, 2000)) <= offloaded(vram));
}

TEST(Settings, ContextIsTheModelsUpTo128K) {
  model::ModelConfig config = flash_next();
  EXPECT_EQ(wanted_context({}, config), 131072);
  EXPECT_EQ(wanted_context({.context = 262144}, config), 262144);
  EXPECT_THAT([&] { check_settings({.context = 262145}, config, "m.gguf"); },
              refuses_with("m.gguf", "262144", "YaRN"));
  EXPECT_THAT([&] { check_settings({.prefill = -1}, config, "m"); }, refuses_with("--prefill"));
  EXPECT_THAT([&] { check_settings({.cpu_share = NAN}, config, "m"); }, refuses_with("--cpu-share"));
  config.max_context = 4096;
  EXPECT_EQ(wanted_context({}, config), 4096);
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
