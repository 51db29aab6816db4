// Experts on the host, with a cache on the simulated GPU.
#include <gmock/gmock.h>

#include "engine/executor/warm_start.h"
#include "engine/loader.h"
#include "engine/support/crowd.h"
#include "engine/support/placements.h"
#include "quant/dequantize.h"
#include "simulator/simulator.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

using gpu::simulated_gpu;
using testing::Contains;
using testing::HasSubstr;

constexpr model::Capacity kSmall{.context = 64, .chunk = 8};

std::filesystem::path mixed_model() { return fixture("micro-merged-00001-of-00002.gguf"); }

engine::Device simulated(std::unique_ptr<ops::Backend> backend = gpu::make_simulator()) {
  return {"simulator", std::make_unique<ThreadPool>(2), std::move(backend)};
}

class Offload : public testing::Test {
 protected:
  void TearDown() override {
    simulated_gpu.total_bytes = gpu::SimulatedGpu().total_bytes.load();
    simulated_gpu.refuses_links_pins = false;
  }

  /// Loads as the engine does. `on_loading` is called as each attempt begins.
  engine::Loaded load(const Settings& settings, const std::function<void()>& on_loading = [] {}) {
    return engine::load_model(file_, config_, settings, {&device_, 1}, [&](const Event& event) {
      if (event.kind == Event::Kind::kNote) notes_.emplace_back(event.text);
      if (event.kind == Event::Kind::kLoading && event.done == 0) on_loading();
    });
  }

  gguf::ModelFile file_ = gguf::ModelFile::open(mixed_model());
  model::ModelConfig config_ = model::read_config(file_);
  engine::Device device_ = simulated();
  std::vector<std::string> notes_;
};

TEST_F(Offload, LogitsHaveTheSameBitsWhereverTheExpertsAre) {
  expect_same_bits_wherever_experts_are(mixed_model(), [] { return simulated(); }, 8, 3);
}

TEST_F(Offload, ReorderedExpertsGiveTheBitsOfTheFilesWhereverTheyAre) {
  const TemporaryFolder folder;
  expect_same_bits_wherever_experts_are(
      write_reorderable_model(folder.path()), [] { return simulated(); }, 8, 3);
}

TEST_F(Offload, OnlyTheArenasMatricesWithWholeBlocksAreReordered) {
  const auto values_of = [](const ops::Matrix& matrix) {
    std::vector<float> values(std::size_t{1} * matrix.rows * matrix.columns);
    quant::dequantize(matrix.type, matrix.data, values);
    return values;
  };
  engine::ExpertStore store(file_, model::Weights(file_, config_).experts());
  store.load(1, device_.cpu_backend(), nullptr, *device_.threads, [](std::int64_t) {});
  // Both layers have Q2_0 throughout, and their down matrices have rows of 64 values.
  for (const auto& [layer, gate_type] : {std::pair{0, quant::Type::Q2_0_RW}, {3, quant::Type::Q2_0}}) {
    const ops::FeedForward in_file = store.stack(layer)[5];
    std::vector<std::byte> blob(engine::blob_bytes(in_file));
    store.copy(layer, 5, blob.data());
    const ops::FeedForward stored = store.as_blobs(layer, in_file, blob.data(), 0);
    EXPECT_EQ(stored.gate.type, gate_type);
    EXPECT_EQ(stored.up.type, gate_type);
    EXPECT_EQ(stored.down.type, quant::Type::Q2_0);
    EXPECT_EQ(values_of(stored.gate), values_of(in_file.gate));
    EXPECT_EQ(values_of(stored.up), values_of(in_file.up));
    EXPECT_EQ(values_of(stored.down), values_of(in_file.down));
  }
}

TEST_F(Offload, AmdGpusGiveTheSameBitsWithAndWithoutACache) {
  for (const gpu::Simulator& gpu : gpu::amd_simulators()) {
    engine::Placement placement = cached(mixed_model(), kSmall, 6);
    placement.cpu_share = 0.5F;
    LoadedModel whole(mixed_model(), simulated(gpu.make()), kSmall);
    LoadedModel cached_model(mixed_model(), simulated(gpu.make()), kSmall, placement);
    const std::vector<Token> tokens = random_tokens(10, whole.vocabulary(), 1);
    EXPECT_EQ(cached_model.run(tokens, 8, 7), whole.run(tokens, 8, 7)) << gpu.name;
  }
}

TEST_F(Offload, NeitherAWarmStartNorASlowerLinkChangesABit) {
  const Settings settings{.context = 64, .prefill = 8, .expert_cache = 8, .cpu_share = 0.0F};
  const auto logits_of = [](engine::ModelRunner& runner) {
    runner.restore(0, nullptr);
    runner.step(0, 5);
    const std::span<const float> logits = runner.step(0, 6);
    return std::vector(logits.begin(), logits.end());
  };
  const std::vector<float> expected = logits_of(*load(settings).runner);

  device_ = simulated();
  device_.link_limit = load(settings).runner->offloader()->pcie_bytes_per_second() / 8;
  const engine::Loaded loaded = load(settings);
  engine::Offloader& offloader = *loaded.runner->offloader();
  EXPECT_EQ(offloader.pcie_bytes_per_second(), device_.link_limit);
  EXPECT_TRUE(offloader.ranking().is_uniform());
  int rounds = 0;
  engine::warm_expert_caches(*loaded.runner, [&] { ++rounds; });
  EXPECT_FALSE(offloader.ranking().is_uniform());
  EXPECT_GT(rounds, 0);
  EXPECT_EQ(logits_of(*loaded.runner), expected);
  EXPECT_GT(offloader.traffic().pcie.experts, 0);
}

TEST_F(Offload, WhatCannotBePinnedGoesThroughTheRing) {
  LoadedModel whole(mixed_model(), simulated(), kSmall);
  simulated_gpu.refuses_links_pins = true;
  LoadedModel unpinned(mixed_model(), simulated(), kSmall, cached(mixed_model(), kSmall, 8));
  EXPECT_EQ(converse(unpinned, 12, 2), converse(whole, 12, 2));
  EXPECT_EQ(unpinned.runner().offloader()->traffic().pcie.experts, 0);
  EXPECT_GT(unpinned.runner().offloader()->traffic().cache.experts, 0);

  load({.context = 64, .expert_cache = 4});
  EXPECT_THAT(notes_, Contains(HasSubstr("pinned the experts of only 0 layers")));
}

TEST_F(Offload, PromptsWorkWithinTheMemoryThatThePlanLendsThem) {
  const engine::Loaded loaded = load({.context = 128, .prefill = 33, .expert_cache = 4});
  const std::int64_t after_load = simulated_gpu.peak_bytes = simulated_gpu.used_bytes.load();
  EXPECT_LE(after_load, loaded.plan.vram() - loaded.plan.device.driver + (1 << 20));
  const std::vector<Token> tokens = random_tokens(68, config_.vocabulary, 1);
  EXPECT_EQ(engine::PrefillBatch::plan(*loaded.runner, 0, 68).size(), 3);
  engine::prefill(*loaded.runner, 0, tokens, 67, [](int, std::span<float>) {});
  EXPECT_EQ(simulated_gpu.peak_bytes, after_load);
}

TEST_F(Offload, APrefillBatchThatIsStoppedHalfwayLeavesNoTrace) {
  const engine::Loaded loaded = load({.context = 64, .prefill = 4, .expert_cache = 6});
  engine::ModelRunner& runner = *loaded.runner;
  const std::vector<Token> tokens = random_tokens(8, config_.vocabulary, 1);
  Logits rows;
  const auto keep = [&](int /*position*/, std::span<float> logits) {
    rows.emplace_back(logits.begin(), logits.end());
  };
  engine::prefill(runner, 0, tokens, 7, keep);
  runner.restore(0, {});
  for (engine::PrefillBatch batch(runner, 0, tokens, engine::PrefillBatch::plan(runner, 0, 8));
       batch.progress() < 3;)
    batch.advance();
  EXPECT_EQ(runner.length(0), 0);
  runner.restore(0, {});
  engine::prefill(runner, 0, tokens, 7, keep);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0], rows[1]);
}

TEST_F(Offload, BatchedChatsGiveTheBitsOfTheirSoloRuns) {
  expect_batching_to_change_nothing([] { return simulated(); },
                                    {.chats = 2, .turns = 2, .longest_message = 5, .longest_reply = 4}, 4,
                                    true);
}

TEST_F(Offload, StagesWithCachesOfTheirOwnGiveTheBitsOfOneGpu) {
  expect_stages_to_change_nothing(mixed_model(), [] { return simulated(); }, 2, 5);
}

TEST_F(Offload, ChatsWithDraftsOnTwoGpusGiveTheBitsOfTheirSoloRunsOnOne) {
  expect_batching_to_change_nothing([] { return simulated(); },
                                    {.chats = 2, .turns = 2, .longest_message = 5, .longest_reply = 4}, 4,
                                    true, {2});
}

TEST_F(Offload, TheNextStartFillsTheCacheFromTheSavedRanking) {
  const TemporaryFolder folder;
  const Settings settings{.context = 64, .expert_cache = 16, .ranking_folder = folder.path()};
  const auto first_hits = [&] {
    device_ = simulated();
    const engine::Loaded loaded = load(settings);
    loaded.runner->step(0, 5);
    const std::int64_t hits = loaded.runner->offloader()->traffic().cache.experts;
    loaded.runner->step(0, 5);
    loaded.runner->pipeline().first().save_ranking();
    return hits;
  };
  const std::int64_t cold = first_hits();
  EXPECT_GT(first_hits(), cold);
  EXPECT_TRUE(notes_.empty());
  folder.write(engine::RankingFile(folder.path(), file_).path().filename().string(), "nonsense");
  EXPECT_EQ(first_hits(), cold);
  EXPECT_THAT(notes_, Contains(HasSubstr("damaged")));
}

TEST_F(Offload, MemoryTakenDuringTheLoadGivesASmallerPlan) {
  file_ = gguf::ModelFile::open(fixture("tiny-flash-Q4.gguf"));
  config_ = model::read_config(file_);
  const Settings settings{.prefill = 16384};
  const engine::WeightSizes sizes = engine::WeightSizes::of(model::Weights(file_, config_), config_);
  const engine::Plan first = engine::plan_memory(config_, sizes, settings, engine::device_info_of(device_));
  const engine::Loaded loaded = load(settings, [&] { simulated_gpu.total_bytes = first.device.pool; });
  EXPECT_LT(loaded.plan.capacity.context, first.capacity.context);
  EXPECT_THAT(notes_, Contains(HasSubstr("another program took memory")));
}

}  // namespace
}  // namespace varve::test
