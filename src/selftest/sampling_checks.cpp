#include "selftest/checks.h"

namespace varve::selftest {
namespace {

std::vector<Output> top_logits(Workbench& bench) {
  constexpr int kRows = 2;
  constexpr int kVocabulary = 20'001;
  constexpr int kEntries = kRows * ops::TopLogits::kCount;
  const ops::TopLogits op{.vocabulary = kVocabulary,
                          .logits = bench.copy(random_values(kRows * kVocabulary, 1)),
                          .top = bench.blank<ops::TokenLogit>(kEntries)};
  bench->run({ops::RowKind::kDecode, kRows}, op);
  std::vector<float> values;
  for (const auto& [logit, token] : bench.read(op.top, kEntries))
    values.insert(values.end(), {logit, static_cast<float>(token)});
  return {{values, 2 * ops::TopLogits::kCount}};
}

std::vector<Output> draw_tokens(Workbench& bench) {
  constexpr int kRows = 16;
  constexpr int kVocabulary = 200;
  const ops::Step step{ops::RowKind::kDecode, kRows};
  const ops::TopLogits top{kVocabulary, bench.copy(random_values(kRows * kVocabulary, 1)),
                           bench.blank<ops::TokenLogit>(kRows * ops::TopLogits::kCount)};
  std::vector<ops::DrawRule> rules(kRows);
  std::vector<std::uint8_t> counts(kVocabulary);
  for (std::uint32_t row = 0; row < kRows; ++row)
    rules[row] = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .penalties = {1.5F}, .noise = {row, 1}};
  for (int token = 0; token < kVocabulary; ++token) counts[token] = token % 3;
  const ops::DrawTokens op{top.top,
                           bench.stage(rules),
                           bench.stage(counts),
                           kVocabulary,
                           bench.blank<ops::DrawnToken>(kRows),
                           bench.blank<ops::DrawnToken>(kRows)};
  bench->run(step, top);
  bench->run(step, op);
  std::vector<float> tokens;
  for (const ops::DrawnToken* array : {op.drawn, op.reported}) {
    for (const ops::DrawnToken& drawn : bench.read(array, kRows))
      tokens.push_back(static_cast<float>(drawn.token));
  }
  return {{tokens}};
}

std::vector<Output> embed_tokens(Workbench& bench, quant::Type type) {
  constexpr int kWidth = 1280;
  const RandomMatrix matrix(type, 5, kWidth, 1);
  ops::Matrix table = matrix.view();
  table.data = bench.stage(std::vector(table.data, table.data + table.bytes()));
  const ops::EmbedTokens op{table, 0.5F, bench.copy<ops::DrawnToken>({{4}, {1}}), 2, bench.blank(4 * kWidth)};
  bench->run({ops::RowKind::kDecode, 2}, op);
  return {{bench.read(op.output, 4 * kWidth)}};
}

std::vector<Output> accept_drafts(Workbench& bench) {
  constexpr int kWidth = 320;
  const std::vector<ops::DrawnToken> drawn{{1, 1}, {2, 3}, {4}, {5, 5}, {6}};
  float* const rows = bench.copy(random_values(5 * kWidth, 1));
  bench->run({ops::RowKind::kDecode, 5}, ops::AcceptDrafts{bench.copy(drawn), 2, {{rows, kWidth}}});
  return {{bench.read(rows + std::int64_t{3} * kWidth, 2 * kWidth)}};
}

}  // namespace

void add_sampling_checks(std::vector<Check>& checks, const Workload& workload) {
  checks.push_back({"TopLogits", top_logits});
  if (workload.embedding_types.empty()) return;
  checks.push_back({"DrawTokens", draw_tokens});
  checks.push_back({"AcceptDrafts", accept_drafts});
  for (const quant::Type type : workload.embedding_types) {
    checks.push_back({"EmbedTokens, " + std::string(quant::name_of(type)),
                      [=](Workbench& bench) { return embed_tokens(bench, type); }});
  }
}

}  // namespace varve::selftest
