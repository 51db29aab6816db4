// A simulated GPU that looks ahead must give the tokens, the drafts and the state of one that does not.
#include <gtest/gtest.h>

#include <deque>
#include <numeric>

#include "engine/executor/executor.h"
#include "engine/sampling/sampler.h"
#include "engine/support/loaded_model.h"
#include "simulator/simulator.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

/// Samples as Qwen recommends. At every `overruled`th position it takes another token, as a grammar may.
class TestSampler final : public engine::TokenSampler {
 public:
  TestSampler(std::uint64_t seed, int vocabulary, int overruled)
      : sampler_({.temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .presence_penalty = 1.5F, .seed = seed},
                 vocabulary, {}, {}),
        overruled_(overruled) {}

  bool wait_until_ready(Deadline /*deadline*/) override { return true; }
  Token sample(const engine::LogitRow& logits, int position) override {
    const Token token =
        sampler_.pick(logits, position) ^ (overruled_ > 0 && position % overruled_ == 0 ? 1 : 0);
    sampler_.count(token);
    return token;
  }
  [[nodiscard]] bool ends_run() const override { return false; }
  Token draft(std::span<const ops::TokenLogit> top, int position, std::span<const Token> drafts) override {
    return sampler_.draft(top, position, drafts);
  }
  ops::DrawRule draw_rule(int position, std::span<std::uint8_t> counts) override {
    return sampler_.draw_rule(position, counts);
  }

 private:
  engine::Sampler sampler_;
  int overruled_;
};

struct Script {
  std::filesystem::path model;
  std::filesystem::path mtp;
  int sequences = 1;
  std::vector<int> mtp_drafts;  ///< For each step.
  int overruled = 0;
  int saves_after = -1;  ///< The first sequence is saved and restored after this step.
};

struct Played {
  std::vector<std::vector<Token>> sampled;  ///< By each sequence in each step, so this shows the drafts too.
  int accepted = 0;
  Logits last_logits;
  std::int64_t begun = 0;
  std::int64_t adopted = 0;
};

Played play(const Script& script, bool looks_ahead) {
  LoadedModel model(script.model, {"simulator", std::make_unique<ThreadPool>(1), gpu::make_simulator()},
                    {.sequences = script.sequences, .context = 64, .chunk = 8},
                    {.cache_ram = kPlenty, .looks_ahead = looks_ahead}, script.mtp);
  engine::ModelRunner& runner = model.runner();
  engine::Executor executor(runner);
  std::deque<TestSampler> samplers;
  std::vector<Token> inputs(script.sequences);
  std::iota(inputs.begin(), inputs.end(), 40);
  for (int sequence = 0; sequence < script.sequences; ++sequence) {
    samplers.emplace_back(sequence, model.vocabulary(), script.overruled);
    runner.step(sequence, 30);
  }

  Played outcome;
  for (int step = 0; step < std::ssize(script.mtp_drafts); ++step) {
    std::vector<engine::BatchEntry> batch;
    for (int sequence = 0; sequence < script.sequences; ++sequence) {
      batch.push_back(
          {.sequence = sequence, .mtp_drafts = script.mtp_drafts[step], .sampler = &samplers[sequence]});
      batch.back().input.push_back(inputs[sequence]);
    }
    for (int sequence = 0; const engine::EntryResult& result : executor.decode(batch, {}).entries) {
      const std::span<const Token> sampled = result.sampled.tokens();
      outcome.sampled.emplace_back(sampled.begin(), sampled.end());
      outcome.accepted += result.accepted();
      inputs[sequence++] = sampled.back();
    }
    if (step != script.saves_after) continue;
    EXPECT_TRUE(runner.restore(0, runner.save(0).get()));
  }
  if (looks_ahead) {
    outcome.begun = runner.lookahead()->begun();
    outcome.adopted = runner.lookahead()->adopted();
  }
  const auto keep = [&](std::span<float> row) { outcome.last_logits.emplace_back(row.begin(), row.end()); };
  for (int sequence = 0; sequence < script.sequences; ++sequence) {
    if (const engine::SequenceInput input{sequence, {&inputs[sequence], 1}}; !script.mtp.empty()) {
      runner.draft({&input, 1});
      keep(runner.download_logits(0, 1));
    }
    keep(runner.step(sequence, inputs[sequence]));
  }
  return outcome;
}

Played expect_same_outcome(const Script& script) {
  const Played plain = play(script, false);
  Played ahead = play(script, true);
  EXPECT_EQ(ahead.sampled, plain.sampled);
  EXPECT_TRUE(ahead.last_logits == plain.last_logits);
  return ahead;
}

std::filesystem::path flash() { return read_cases("tiny-flash-Q4").value().model; }
std::filesystem::path flash_mtp() { return fixture("draft/mtp-tiny-flash-Q4.gguf"); }

TEST(SimulatedLookahead, BeginsEveryStepOfABatch) {
  for (const std::filesystem::path& model : {flash(), fixture("micro-qwen35moe-Q8_0.gguf")}) {
    const Played outcome = expect_same_outcome({model, {}, 2, {0, 0, 0, 0}});
    EXPECT_EQ(outcome.begun, 4);
    EXPECT_EQ(outcome.adopted, 3);
  }
}

TEST(SimulatedLookahead, StartsAnewAndRestsWhenTheHostSamplesAnotherToken) {
  const Played outcome = expect_same_outcome({flash(), {}, 1, std::vector(8, 0), 3});
  // The token at position 3 is overruled in the second step, and the next four steps begin nothing.
  EXPECT_EQ(outcome.begun, 4);
  EXPECT_EQ(outcome.adopted, 2);
}

TEST(SimulatedLookahead, LeavesACheckpointAndTheRestOfItsBatchWhole) {
  const Played outcome =
      expect_same_outcome({.model = flash(), .sequences = 2, .mtp_drafts = {0, 0, 0}, .saves_after = 1});
  EXPECT_EQ(outcome.adopted, 1);
}

TEST(SimulatedLookahead, BeginsEveryDraftAfterTheFirst) {
  for (const int sequences : {1, 2}) {
    const Played outcome = expect_same_outcome({flash(), flash_mtp(), sequences, {3, 2, 3, 1}});
    EXPECT_EQ(outcome.adopted, 3 + 2 + 3 + 1 - 1);
    EXPECT_GT(outcome.accepted, 0);
  }
}

TEST(SimulatedLookahead, KeepsTheDraftsWhenTheyComeAndGoAndTokensAreOverruled) {
  const Played outcome = expect_same_outcome({flash(), flash_mtp(), 1, {2, 0, 0, 3, 2, 2}, 3, 4});
  EXPECT_LT(outcome.adopted, outcome.begun - 2);
}

}  // namespace
}  // namespace varve::test
