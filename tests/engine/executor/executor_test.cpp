#include "engine/executor/executor.h"

#include <gmock/gmock.h>

#include "engine/support/loaded_model.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

using testing::ElementsAreArray;

/// Takes the likeliest token, for as many tokens as it has masks.
class GreedySampler final : public engine::TokenSampler {
 public:
  explicit GreedySampler(int masks) : masks_(masks) {}

  bool wait_until_ready(Deadline /*deadline*/) override { return masks_-- > 0; }
  Token sample(const engine::LogitRow& logits, int /*position*/) override { return logits.top[0].token; }
  [[nodiscard]] bool ends_run() const override { return false; }
  Token draft(std::span<const ops::TokenLogit> top, int /*position*/,
              std::span<const Token> /*drafts*/) override {
    return top[0].token;
  }
  ops::DrawRule draw_rule(int /*position*/, std::span<std::uint8_t> /*counts*/) override {
    return {.top_k = 1};
  }

 private:
  int masks_;
};

class ExecutorTest : public testing::Test {
 protected:
  void SetUp() override {
    while (tokens.size() < 6) {
      const std::span<float> row = model.runner().step(0, tokens.back());
      logits.emplace_back(row.begin(), row.end());
      tokens.push_back(static_cast<Token>(std::ranges::max_element(row) - row.begin()));
    }
    model.runner().restore(0, nullptr);
  }

  /// The first of `input` is the sequence's next token, and the others are drafts.
  engine::EntryResult decode(std::span<const Token> input, int masks) {
    GreedySampler sampler(masks);
    engine::BatchEntry entry{.drafts = static_cast<int>(input.size()) - 1, .sampler = &sampler};
    for (const Token token : input) entry.input.push_back(token);
    return engine::Executor(model.runner()).decode({entry}, {}).entries.at(0);
  }

  [[nodiscard]] std::span<const Token> greedy(int first, int count) const {
    return std::span(tokens).subspan(first, count);
  }

  LoadedModel model{fixture("micro-qwen35.gguf"), reference_device(), {.context = 16, .chunk = 8}};
  std::vector<Token> tokens{5};
  Logits logits;
};

TEST_F(ExecutorTest, ReturnsTheAcceptedDraftsAndOneMoreToken) {
  const std::vector<Token> input{tokens[0], tokens[1], tokens[2], tokens[3] ^ 1, tokens[4]};
  const engine::EntryResult first = decode(input, 9);
  EXPECT_THAT(first.sampled.tokens(), ElementsAreArray(greedy(1, 3)));
  EXPECT_EQ(decode(greedy(3, 1), 9).sampled.tokens()[0], tokens[4]);
}

TEST_F(ExecutorTest, ADraftWhoseMaskIsLateCountsAsRejected) {
  const engine::EntryResult first = decode(greedy(0, 4), 2);
  EXPECT_THAT(first.sampled.tokens(), ElementsAreArray(greedy(1, 2)));
  EXPECT_EQ(decode(greedy(2, 1), 0).deferred_logits, logits[2]);
}

TEST_F(ExecutorTest, AFirstTokenWhoseMaskIsLateKeepsItsLogits) {
  const engine::EntryResult result = decode(greedy(0, 3), 0);
  EXPECT_EQ(result.sampled.size(), 0);
  EXPECT_EQ(result.deferred_logits, logits[0]);
  EXPECT_EQ(model.runner().length(0), 1);
}

}  // namespace
}  // namespace varve::test
