#include <cmath>
#include <numeric>
#include <random>

#include "ops/harness.h"

namespace varve::test {
namespace {

VARVE_OP_SUITE(LookaheadOpsTest);

std::vector<int> draw(Device& device, const std::vector<float>& logits,
                      const std::vector<ops::DrawRule>& rules, std::vector<std::uint8_t> counts = {}) {
  const ops::Step step{ops::RowKind::kDecode, static_cast<int>(rules.size())};
  const int vocabulary = static_cast<int>(logits.size()) / step.size;
  const int pitch = ops::DrawTokens::pitch_for(vocabulary);
  counts.resize(std::size_t{2} * pitch);
  const ops::TopLogits top{vocabulary, device.copy(logits),
                           device.blank<ops::TokenLogit>(step.size * ops::TopLogits::kCount)};
  const ops::DrawTokens op{top.top,
                           device.stage(rules),
                           device.stage(counts),
                           pitch,
                           device.blank<ops::DrawnToken>(step.size),
                           device.blank<ops::DrawnToken>(step.size)};
  device->run(step, top);
  device->run(step, op);
  const std::vector<ops::DrawnToken> reported = device.read(op.reported, step.size);
  std::vector<int> tokens;
  for (const ops::DrawnToken& drawn : device.read(op.drawn, step.size)) {
    EXPECT_EQ(drawn.token, reported[tokens.size()].token);
    EXPECT_EQ(drawn.next_draft, rules[tokens.size()].next_draft);
    tokens.push_back(drawn.token);
  }
  return tokens;
}

TEST_P(LookaheadOpsTest, PenalisesCountedTokensAndDrafts) {
  const std::vector<float> row{1, 4, 3, 2};
  std::vector<float> logits;
  for (int copy = 0; copy < 4; ++copy) logits.insert(logits.end(), row.begin(), row.end());
  const std::vector<ops::DrawRule> rules{
      {.top_k = 1, .penalties = {.presence = 5}, .sequence = 1, .next_draft = 2},
      {.top_k = 1, .penalties = {.presence = 5}},
      {.top_k = 1, .penalties = {.presence = 5}, .draft_count = 1, .drafts = {2}},
      {.top_k = 1, .penalties = {.repetition = 8}}};
  // Token 1 is in the first reply, and token 2 only in its prompt.
  const std::vector<std::uint8_t> counts{0, 2, 1, 0};
  EXPECT_EQ(draw(reference(), logits, rules, counts), (std::vector{1, 2, 3, 3}));
  EXPECT_EQ(draw(subject(), logits, rules, counts), (std::vector{1, 2, 3, 3}));
}

TEST_P(LookaheadOpsTest, DrawsTheFirstTokenFromLogitsThatAreNotFinite) {
  const std::vector<float> logits{NAN, NAN, NAN, 1, INFINITY, 2};
  EXPECT_EQ(draw(reference(), logits, {{}, {}}), (std::vector{0, 0}));
  EXPECT_EQ(draw(subject(), logits, {{}, {}}), (std::vector{0, 0}));
}

TEST_P(LookaheadOpsTest, DrawsAsTheReferenceDoesUnderAnyRule) {
  constexpr int kRows = 60;
  for (const int vocabulary : {7, 301}) {
    std::mt19937 random(vocabulary);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    const auto tenths = [&](int most) { return static_cast<float>(below(most + 1)) / 10; };
    std::vector<ops::DrawRule> rules(kRows);
    for (ops::DrawRule& rule : rules) {
      rule = {0.1F + tenths(15),
              1 + below(80),
              tenths(10),
              tenths(2),
              {tenths(20), tenths(3), 1 + tenths(3)},
              {static_cast<std::uint32_t>(random()), static_cast<std::uint32_t>(random())},
              below(2),
              below(8)};
      for (int& draft : rule.drafts) draft = below(vocabulary);
    }
    std::vector<std::uint8_t> counts(std::size_t{2} * vocabulary);
    for (std::uint8_t& count : counts) count = below(2) * below(5);
    const std::vector<float> logits = random_values(kRows * vocabulary, 1, 2);
    EXPECT_EQ(draw(subject(), logits, rules, counts), draw(reference(), logits, rules, counts));
  }
}

TEST_P(LookaheadOpsTest, EmbedsTokensOfEveryTypeWithTheBitsOfTheHost) {
  for (const quant::Type type : quant::all_types()) {
    // The row has one whole part of the GPU's kernel, and as little of another as can be.
    const int width = 1024 + std::max(quant::block_size(type).values, 32);
    const RandomMatrix matrix(type, 7, width, 1);
    const auto embed = [&](Device& device) {
      ops::Matrix table = matrix.view();
      table.data = device.stage(std::vector(table.data, table.data + table.bytes()));
      const ops::EmbedTokens op{table, 1.5F, device.copy<ops::DrawnToken>({{6}, {0}, {3}}), 2,
                                device.blank(6 * width)};
      device->run({ops::RowKind::kDecode, 3}, op);
      return device.read(op.output, 6 * width);
    };
    EXPECT_TRUE(has_same_bits(embed(subject()), embed(reference()))) << quant::name_of(type);
  }
}

TEST_P(LookaheadOpsTest, KeepsTheFirstRowOfEachRunThatAcceptsNoDraft) {
  // The runs have no draft, a wrong one before a right one, only right ones, and a right one before a wrong
  // one.
  const std::vector<ops::DrawnToken> drawn{{9},    {1, 2}, {3, 3}, {4},    {5, 5},
                                           {6, 6}, {7},    {1, 1}, {2, 3}, {4}};
  const std::vector<int> kept{0, 1, 6, 8};
  for (Device* device : {&reference(), &subject()}) {
    ops::AcceptDrafts op{device->copy(drawn), 4, {{nullptr, 5}, {nullptr, 300}, {nullptr, 4}}};
    for (auto& [rows, words] : std::span(op.arrays).first(2)) {
      std::vector<int> values(drawn.size() * words);
      std::iota(values.begin(), values.end(), 0);
      rows = device->copy(values);
    }
    (*device)->run({ops::RowKind::kDecode, 10}, op);
    for (const auto& [rows, words] : std::span(op.arrays).first(2)) {
      const std::vector<int> found =
          device->read(static_cast<int*>(rows) + std::int64_t{6} * words, 4 * words);
      for (int i = 0; i < 4 * words; ++i) ASSERT_EQ(found[i], kept[i / words] * words + i % words);
    }
  }
}

}  // namespace
}  // namespace varve::test
