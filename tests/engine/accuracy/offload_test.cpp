// Experts on the host, with a cache on the simulated card.
#include <gmock/gmock.h>

#include <semaphore>

#include "engine/loader.h"
#include "engine/support/errors.h"
#include "engine/support/placements.h"
#include "gpu/simulator.h"
#include "ops/reference/backend.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

using gpu::simulated_card;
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
    simulated_card.total_bytes = gpu::SimulatedCard().total_bytes.load();
    simulated_card.pinnable_bytes = gpu::SimulatedCard().pinnable_bytes.load();
  }

  /// Loads as the engine does. `on_loading` is called as each attempt begins.
  engine::Loaded load(const Settings& settings, const std::function<void()>& on_loading = [] {}) {
    return engine::load_model(file_, geometry_, settings, device_, [&](const Event& event) {
      if (event.kind == Event::Kind::kNote) notes_.emplace_back(event.text);
      if (event.kind == Event::Kind::kLoading && event.done == 0) on_loading();
    });
  }

  gguf::ModelFile file_ = gguf::ModelFile::open(mixed_model());
  model::Geometry geometry_ = model::read_geometry(file_);
  engine::Device device_ = simulated();
  std::vector<std::string> notes_;
};

TEST_F(Offload, LogitsHaveTheSameBitsWhereverTheExpertsAre) {
  expect_same_bits_wherever_experts_are(mixed_model(), [] { return simulated(); }, 8, 3);
}

TEST_F(Offload, AmdCardsGiveTheSameBitsWithAndWithoutACache) {
  for (const gpu::Simulator& card : gpu::amd_simulators()) {
    engine::Placement placement = cached(mixed_model(), kSmall, 6);
    placement.cpu_share = 0.5F;
    LoadedModel whole(mixed_model(), simulated(card.make()), kSmall);
    LoadedModel cached_model(mixed_model(), simulated(card.make()), kSmall, placement);
    const std::vector<Token> tokens = random_tokens(10, whole.vocabulary(), 1);
    EXPECT_EQ(cached_model.run(tokens, 8, 7), whole.run(tokens, 8, 7)) << card.name;
  }
}

TEST_F(Offload, WhatCannotBePinnedGoesThroughTheRing) {
  LoadedModel whole(mixed_model(), simulated(), kSmall);
  simulated_card.pinnable_bytes = 0;
  LoadedModel unpinned(mixed_model(), simulated(), kSmall, cached(mixed_model(), kSmall, 8));
  EXPECT_EQ(converse(unpinned, 12, 2), converse(whole, 12, 2));
  EXPECT_EQ(unpinned.runner().offloader()->traffic().link.experts, 0);
  EXPECT_GT(unpinned.runner().offloader()->traffic().cache.experts, 0);

  load({.context = 64, .expert_cache = 4});
  EXPECT_THAT(notes_, Contains(HasSubstr("pinned the experts of only 0 layers")));
}

TEST_F(Offload, PromptsWorkWithinTheMemoryThatThePlanLendsThem) {
  const engine::Loaded loaded = load({.context = 128, .prefill = 48, .expert_cache = 4});
  const std::int64_t after_load = simulated_card.peak_bytes = simulated_card.used_bytes.load();
  EXPECT_LE(after_load, loaded.plan.vram() - loaded.plan.device.driver + (1 << 20));
  const std::vector<Token> tokens = random_tokens(100, geometry_.vocabulary, 1);
  EXPECT_EQ(loaded.runner->next_pass(0, 100).chunks, 3);
  loaded.runner->read_pass(0, tokens, 99, [](int, std::span<float>) {});
  EXPECT_EQ(simulated_card.peak_bytes, after_load);
}

TEST_F(Offload, MemoryTakenDuringTheLoadGivesASmallerPlan) {
  file_ = gguf::ModelFile::open(fixture("tiny-flash-Q4.gguf"));
  geometry_ = model::read_geometry(file_);
  const Settings settings{.prefill = 16384};
  const engine::WeightSizes sizes = engine::WeightSizes::of(model::Weights(file_, geometry_), geometry_);
  const engine::Plan first = engine::plan_memory(geometry_, sizes, settings, engine::machine_of(device_));
  const engine::Loaded loaded = load(settings, [&] { simulated_card.total_bytes = first.device.pool; });
  EXPECT_LT(loaded.plan.capacity.context, first.capacity.context);
  EXPECT_THAT(notes_, Contains(HasSubstr("another program took memory")));
}

/// The CPU back end's stand-in, which can be made to wait before a product of experts. It gets no other op.
class Gated final : public ops::HostBackend {
 public:
  [[nodiscard]] std::string description() const override { return "gated"; }
  [[nodiscard]] ops::KvFormat kv_format() const override { return ops::KvFormat::kF32; }
  ops::DeviceLimits measure_limits(std::int64_t /*room*/) override { return {}; }

  using HostBackend::run;
  void run(const ops::Step& /*step*/, const ops::Linear& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::ReadResidual& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::ReadStreams& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::MixNgrams& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::DeltaNet& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::SelectBlocks& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::Attend& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::Route& /*op*/) override { FAIL(); }
  void run(const ops::Step& step, const ops::Experts& op) override {
    if (is_shut) gate.acquire();
    ops::ReferenceBackend().run(step, op);
  }

  std::atomic<bool> is_shut = false;
  std::binary_semaphore gate{0};
};

TEST_F(Offload, AStuckHandOffFailsItsStepAndTheNextRequestIsRight) {
  engine::Device device = simulated();
  auto& cpu = dynamic_cast<Gated&>(*(device.beside_card = std::make_unique<Gated>()));
  engine::Placement placement = cached(mixed_model(), kSmall, 0);
  placement.cpu_share = 1;
  placement.patience = std::chrono::milliseconds(500);
  LoadedModel model(mixed_model(), std::move(device), kSmall, placement);
  const std::vector<Token> tokens = random_tokens(4, model.vocabulary(), 1);
  const Logits expected = model.run(tokens, 2, 0);

  cpu.is_shut = true;
  EXPECT_THAT([&] { model.runner().step(0, 1); }, refuses_with("did not finish its share"));
  EXPECT_THAT([&] { model.run(tokens, 2, 0); }, refuses_with("did not finish its share"));
  cpu.is_shut = false;
  cpu.gate.release();
  EXPECT_EQ(model.run(tokens, 2, 0), expected);
}

}  // namespace
}  // namespace varve::test
