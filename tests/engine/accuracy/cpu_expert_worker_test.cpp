// The simulated GPU and the CpuExpertWorker share a decode step. It runs under ThreadSanitizer, where the
// compiler has that.
#include <gmock/gmock.h>

#include <atomic>
#include <semaphore>
#include <thread>

#include "engine/support/errors.h"
#include "engine/support/placements.h"
#include "ops/reference/backend.h"
#include "simulator/simulator.h"
#include "support/fixtures.h"

namespace varve::test::cpu_expert_worker {
namespace {

constexpr model::Capacity kSmall{.context = 64, .chunk = 8};

std::filesystem::path mixed_model() { return fixture("micro-merged-00001-of-00002.gguf"); }

/// The thread pool is not built for the sanitizer, so it gets no workers.
engine::Device simulated(std::unique_ptr<ops::Backend> cpu = nullptr) {
  return {"simulator", std::make_unique<ThreadPool>(1), gpu::make_simulator(), std::move(cpu)};
}

TEST(CpuExpertWorker, GivesTheGpusOwnBits) {
  engine::Placement placement = cached(mixed_model(), kSmall, 4);
  placement.cpu_share = 0.5F;
  LoadedModel whole(mixed_model(), simulated(), kSmall);
  LoadedModel shared(mixed_model(), simulated(), kSmall, placement);
  const std::vector<Token> tokens = random_tokens(6, whole.vocabulary(), 1);
  EXPECT_EQ(shared.run(tokens, 2, 0), whole.run(tokens, 2, 0));
  EXPECT_GT(shared.runner().offloader()->traffic().cpu.experts, 0);
}

/// The CPU back end's stand-in, which can be made to wait before a product of experts. It gets no other op.
class Gated final : public ops::HostBackend {
 public:
  [[nodiscard]] std::string description() const override { return "gated"; }
  [[nodiscard]] ops::KvFormat kv_format() const override { return ops::KvFormat::kF32; }
  ops::DeviceLimits measure_limits(std::int64_t /*room*/) override { return {}; }

  using HostBackend::run;
  void run(const ops::Step& /*step*/, const ops::Linear& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::AddRmsNorm& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::HyperConnection& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::MixNgrams& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::DeltaNet& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::SelectBlocks& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::Attend& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::Route& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::CommitDrafts& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::TopLogits& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::LayerNorm& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::Gelu& /*op*/) override { FAIL(); }
  void run(const ops::Step& /*step*/, const ops::AttendImage& /*op*/) override { FAIL(); }
  void run(const ops::Step& step, const ops::Experts& op) override {
    if (is_shut) gate.acquire();
    ops::ReferenceBackend().run(step, op);
  }

  std::atomic<bool> is_shut = false;
  std::binary_semaphore gate{0};
};

TEST(CpuExpertWorker, OneThatIsStuckFailsItsStepAndTheNextRequestIsRight) {
  engine::Device device = simulated(std::make_unique<Gated>());
  auto& cpu = dynamic_cast<Gated&>(device.cpu_backend());
  engine::Placement placement = cached(mixed_model(), kSmall, 0);
  placement.cpu_share = 1;
  placement.timeout = std::chrono::seconds(1);
  LoadedModel model(mixed_model(), std::move(device), kSmall, placement);
  const std::vector<Token> tokens = random_tokens(3, model.vocabulary(), 1);
  const Logits expected = model.run(tokens, 2, 0);

  cpu.is_shut = true;
  EXPECT_THAT([&] { model.runner().step(0, 1); }, refuses_with("did not finish its share"));
  EXPECT_THAT([&] { model.run(tokens, 2, 0); }, refuses_with("did not finish its share"));
  cpu.is_shut = false;
  cpu.gate.release();
  EXPECT_EQ(model.run(tokens, 2, 0), expected);
}

TEST(CpuExpertWorker, ReleasesTheGpuWithinTheSystemsLimitAndTheNextRequestWaitsForIt) {
  engine::Device device = simulated(std::make_unique<Gated>());
  device.longest_wait = std::chrono::milliseconds(1500);
  auto& cpu = dynamic_cast<Gated&>(device.cpu_backend());
  engine::Placement placement = cached(mixed_model(), kSmall, 0);
  placement.cpu_share = 1;
  LoadedModel model(mixed_model(), std::move(device), kSmall, placement);
  const std::vector<Token> tokens = random_tokens(3, model.vocabulary(), 1);
  const Logits expected = model.run(tokens, 2, 0);

  cpu.is_shut = true;
  EXPECT_THAT([&] { model.runner().step(0, 1); }, refuses_with("within 1.5 s"));
  const std::jthread disk([&] {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    cpu.is_shut = false;
    cpu.gate.release();
  });
  EXPECT_EQ(model.run(tokens, 2, 0), expected);
}

}  // namespace
}  // namespace varve::test::cpu_expert_worker
