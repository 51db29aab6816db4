// What Windows, WSL2 and ROCm 6 do otherwise than a server's Linux, on the simulated GPU.
#include <gmock/gmock.h>

#include "backends/gpu/kernel_backend.h"
#include "engine/engine_factory.h"
#include "engine/kv/host_pool.h"
#include "engine/support/errors.h"
#include "engine/support/flash_next.h"
#include "engine/support/placements.h"
#include "gpu/simulated_pc.h"
#include "ops/offload/offload.h"
#include "ops/pinning.h"

namespace varve::test {
namespace {

using gpu::simulated_gpu;
using testing::Contains;
using testing::HasSubstr;

constexpr model::Capacity kSmall{.context = 64, .chunk = 8};

class Flushes : public SimulatedPc {};
class Pinning : public SimulatedPc {
 protected:
  /// What a load pins where there is no limit.
  std::int64_t pinned_by(const Settings& settings) {
    const std::int64_t before = simulated_gpu.pinnable_bytes;
    const engine::Loaded loaded = load(settings);
    return before - simulated_gpu.pinnable_bytes;
  }

  const Settings cached_{.context = 64, .expert_cache = 4};
};
class StaleHostMemory : public SimulatedPc {};

TEST(Unloading, GivesBackAllVramAndPinnedRamAndTheNextRequestLoadsAgain) {
  const std::int64_t vram = simulated_gpu.used_bytes;
  const std::int64_t pinnable = simulated_gpu.pinnable_bytes;
  std::vector<engine::Device> devices;
  devices.emplace_back("simulator", std::make_shared<ThreadPool>(2), gpu::make_simulator());
  Engine engine = engine::make_engine(Model(fixture("micro-merged-00001-of-00002.gguf")),
                                      {.device = "cpu", .threads = 1, .context = 64, .expert_cache = 4},
                                      std::move(devices));
  const Request request{.prompt = {.tokens = {5, 6, 7}}, .sampling = {.temperature = 0}, .max_tokens = 2};
  engine.generate(request);
  ASSERT_GT(simulated_gpu.used_bytes, vram);
  ASSERT_LT(simulated_gpu.pinnable_bytes, pinnable);

  engine.unload();
  EXPECT_EQ(simulated_gpu.used_bytes, vram);
  EXPECT_EQ(simulated_gpu.pinnable_bytes, pinnable);
  EXPECT_EQ(engine.stats().kv_tokens_total, 0);
  EXPECT_EQ(engine.generate(request).tokens.size(), 2);
}

TEST_F(Flushes, AStepStartsBeforeTheHostSleepsOnIt) {
  const engine::Loaded loaded = load({.context = 64, .expert_cache = 6, .cpu_share = 1});
  const int before = simulated_gpu.flushed_by_waits;
  for (const Token token : {5, 6, 7, 8}) loaded.runner->step(0, token);
  EXPECT_GT(loaded.runner->offloader()->traffic().admitted.experts, 0);
  EXPECT_EQ(simulated_gpu.flushed_by_waits, before);
  EXPECT_EQ(simulated_gpu.unflushed, 0);
}

/// Notes what the GPU has yet to hear of, once the host has done its share of a prompt's experts.
class FlushObserver final : public gpu::VARVE_TARGET::KernelBackend {
 public:
  FlushObserver() : KernelBackend(0) {}

  using KernelBackend::run;
  void run(const ops::Step& step, const ops::Experts& op) override {
    const auto share = [&] {
      (*op.offload->prefill.host_work)();
      unflushed.push_back(simulated_gpu.unflushed);
    };
    const FunctionRef<void()> host_work = share;
    ops::Offload offload = *op.offload;
    offload.prefill.host_work = &host_work;
    ops::Experts watched = op;
    watched.offload = &offload;
    KernelBackend::run(step, watched);
  }

  std::vector<int> unflushed;
};

TEST_F(Flushes, TheGpuAndTheCopyStreamWorkOnAPromptWhileTheHostDoes) {
  auto& observer = dynamic_cast<FlushObserver&>(*(devices_[0].backend = std::make_unique<FlushObserver>()));
  const engine::Loaded loaded = load({.context = 64, .prefill = 8, .expert_cache = 0, .cpu_share = 0.5F});
  loaded.runner->reserve(0, 8);
  std::vector<int> between_layers;
  const std::vector<Token> tokens = random_tokens(8, loaded.runner->config().vocabulary, 1);
  for (engine::PrefillBatch batch(*loaded.runner, 0, tokens, {8}); !batch.is_done();) {
    batch.advance();
    between_layers.push_back(simulated_gpu.unflushed);
  }
  const auto are_zeros = testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(0));
  EXPECT_THAT(observer.unflushed, are_zeros);
  EXPECT_THAT(between_layers, are_zeros);
}

TEST_F(Pinning, ExpertsLeaveRoomForAllThatIsPinnedAfterThem) {
  for (const int gpus : {1, 2}) {
    devices_.clear();
    std::generate_n(std::back_inserter(devices_), gpus, gpu);
    simulated_gpu.pinnable_bytes = kPlenty;
    const std::int64_t all = pinned_by(cached_);
    for (const std::int64_t quota : {all - 1, all + ops::kPinHeadroom - 1}) {
      std::ranges::generate(devices_, gpu);  // A back end keeps the captured graphs of its last model.
      simulated_gpu.pinnable_bytes = quota;
      const engine::Loaded loaded = load(cached_);
      EXPECT_THAT(notes_, Contains(HasSubstr("pinned the experts of only")));
      if (quota > all) {
        EXPECT_GE(simulated_gpu.pinnable_bytes, ops::kPinHeadroom);
      }
      EXPECT_TRUE(std::isfinite(loaded.runner->step(0, 5)[0]));
    }
  }
}

TEST_F(Pinning, WeightsReachTheGpuWithoutPinnedWindows) {
  const Settings settings{.context = 64, .parallel = 1};
  const std::vector<float> expected = [&] {
    const engine::Loaded loaded = load(settings);
    const std::span<float> logits = loaded.runner->step(0, 5);
    return std::vector(logits.begin(), logits.end());
  }();
  devices_[0] = gpu();
  simulated_gpu.pinnable_bytes = pinned_by(settings);
  EXPECT_THAT(load(settings).runner->step(0, 5), testing::ElementsAreArray(expected));
}

TEST_F(Pinning, ThePromptCacheGoesOnInPageableMemory) {
  constexpr std::int64_t kBlockBytes = 32 << 20;
  simulated_gpu.pinnable_bytes = ops::kPinHeadroom + kBlockBytes;
  engine::HostPagePool pool(*devices_[0].backend, kBlockBytes, 3 * kBlockBytes);
  const engine::HostPage blocks[] = {pool.take(), pool.take(), pool.take()};
  for (const engine::HostPage& block : blocks) EXPECT_TRUE(block);
  EXPECT_EQ(simulated_gpu.pinnable_bytes, ops::kPinHeadroom);
}

TEST_F(Pinning, PagesThatAreReadiedAheadStayWithinTheBudgetAndArePinnedOnlyInUse) {
  constexpr std::int64_t kPageBytes = 12 << 20;
  simulated_gpu.pinnable_bytes = kPlenty;
  engine::HostPagePool pool(*devices_[0].backend, kPageBytes, 5 * kPageBytes, 9 * kPageBytes);
  std::vector<engine::HostPage> pages;
  pages.push_back(pool.take());
  EXPECT_EQ(simulated_gpu.pinnable_bytes, kPlenty - ops::kPinHeadroom - 2 * kPageBytes);
  while (pages.back()) {
    std::fill_n(pages.back().get(), kPageBytes, static_cast<std::byte>(pages.size()));
    pages.push_back(pool.take());
  }
  ASSERT_EQ(pages.size(), 6);
  for (int index = 0; index < 5; ++index)
    EXPECT_EQ(std::count(pages[index].get(), pages[index].get() + kPageBytes, std::byte(index + 1)),
              kPageBytes);
}

TEST_F(Pinning, AnMtpBlockDraftsAlikeWhetherItsExpertsArePinnedOrNot) {
  file_ = gguf::ModelFile::open(fixture("tiny-flash-Q4.gguf"));
  Settings settings = cached_;
  settings.mtp_elsewhere = fixture("draft/mtp-tiny-flash-Q4.gguf");
  const auto draft_logits = [&] {
    devices_[0] = gpu();
    const engine::Loaded loaded = load(settings);
    const std::vector<Token> next{7};
    const engine::SequenceInput input{0, next};
    loaded.runner->step(0, 5);
    loaded.runner->draft({&input, 1});
    const std::span<const float> logits = loaded.runner->download_logits(0, 1);
    return std::vector(logits.begin(), logits.end());
  };
  const std::vector<float> pinned = draft_logits();
  devices_[0] = gpu();
  const std::int64_t experts = load(settings).plan.host.experts;
  simulated_gpu.pinnable_bytes = pinned_by(settings) - experts;
  EXPECT_EQ(draft_logits(), pinned);
  EXPECT_THAT(notes_, Contains(HasSubstr("pinned the experts of only 0 layers")));
}

TEST(Admissions, OnlyThoseOfUnpinnedLayersAreRationed) {
  constexpr int kExperts = 16;
  engine::ExpertCache cache({kExperts, 2, {ops::kOffsetBytes, ops::kOffsetBytes}}, 2 * kExperts, 0, false);
  cache.review();
  int admitted[2] = {};
  for (const engine::Admission& admission : cache.admit(kPlenty, {.first_layer = 1, .count = 4}))
    ++admitted[admission.key / kExperts];
  EXPECT_THAT(admitted, testing::ElementsAre(kExperts, 4));
}

TEST(Wsl, APlanThatReadsExpertsFromTheDiskSaysWhereTheRamWent) {
  const engine::WeightSizes sizes{.dense = 4'200'000'000,
                                  .experts = {512, 10, std::vector<std::int64_t>(48, 2 << 20)}};
  const auto notes_for = [&](std::int64_t ram, bool is_wsl) {
    const engine::DeviceInfo device{.vram = 12LL << 30, .ram = {ram, ram}, .is_wsl = is_wsl};
    return engine::plan_memory(flash_next(), sizes, {}, device).notes;
  };
  const auto tells = Contains(HasSubstr(".wslconfig"));
  EXPECT_THAT(notes_for(32LL << 30, true), tells);
  EXPECT_THAT(notes_for(32LL << 30, false), testing::Not(tells));
  EXPECT_THAT(notes_for(64LL << 30, true), testing::Not(tells));
}

TEST_F(StaleHostMemory, ChangesNoBitOfAPrompt) {
  const auto read_prompt = [&](const engine::Placement& placement) {
    LoadedModel model(file_.path(), gpu(), kSmall, placement);
    return model.run(random_tokens(12, model.vocabulary(), 1), 12, 6);
  };
  const Logits expected = read_prompt({});
  simulated_gpu.caches_host_memory = true;
  engine::Placement placement = cached(file_.path(), kSmall, 4);
  placement.cpu_share = 0.5F;
  EXPECT_EQ(read_prompt(placement), expected);
}

}  // namespace
}  // namespace varve::test
