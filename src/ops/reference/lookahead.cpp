#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "ops/host_backend.h"
#include "quant/dequantize.h"

namespace varve::ops {
namespace {

std::int32_t draw(std::span<const TokenLogit> top, const DrawRule& rule, const std::uint8_t* counts) {
  std::vector<TokenLogit> best;
  for (auto [logit, token] : top) {
    if (token < 0) continue;
    const auto drafted = static_cast<int>(std::count(rule.drafts, rule.drafts + rule.draft_count, token));
    if (counts[token] + drafted > 0)
      logit = rule.penalties.apply(logit, std::max(counts[token] - 1, 0) + drafted);
    best.push_back({logit, token});
  }
  std::ranges::sort(best, ranks_before);
  if (best.empty() || !std::isfinite(best[0].logit)) return 0;
  best.resize(std::min<std::size_t>(best.size(), rule.top_k));

  const auto weight_of = [&](const TokenLogit& entry) {
    return std::exp((entry.logit - best[0].logit) / rule.temperature);
  };
  double total = 0;
  for (const TokenLogit& entry : best) total += weight_of(entry);

  std::int32_t winner = best[0].token;
  double least_time = INFINITY;
  double before = 0;
  for (const TokenLogit& entry : best) {
    if (before >= rule.top_p * total || weight_of(entry) < rule.min_p) break;
    before += weight_of(entry);
    const double noise = token_noise(rule.noise[0] | std::uint64_t{rule.noise[1]} << 32, entry.token);
    if (const double time = -std::log1p(-noise) / weight_of(entry); time < least_time) {
      least_time = time;
      winner = entry.token;
    }
  }
  return winner;
}

}  // namespace

void HostBackend::run(const Step& step, const DrawTokens& op) {
  for (std::int64_t t = 0; t < step.size; ++t) {
    const DrawRule& rule = op.rules[t];
    op.drawn[t] = op.reported[t] = {draw({op.top + t * TopLogits::kCount, TopLogits::kCount}, rule,
                                         op.counts + std::int64_t{rule.sequence} * op.pitch),
                                    rule.next_draft};
  }
}

void HostBackend::run(const Step& step, const EmbedTokens& op) {
  for (int index = 0; index < step.size * op.copies; ++index) {
    const std::span<float> row(op.output + std::int64_t{index} * op.table.columns, op.table.columns);
    quant::dequantize(op.table.type, op.table.row(op.drawn[index / op.copies].token), row);
    for (float& value : row) value *= op.scale;
  }
}

void HostBackend::run(const Step& step, const AcceptDrafts& op) {
  std::vector<int> kept;
  for (int t = 0; t < step.size; ++t) {
    while (op.drawn[t].accepts_next()) ++t;
    kept.push_back(t);
    while (!op.drawn[t].ends_run()) ++t;
  }
  for (const auto& [rows, words] : op.arrays) {
    const std::size_t bytes = sizeof(std::uint32_t) * words;
    auto* const first = static_cast<std::byte*>(rows);
    for (int run = op.runs - 1; run >= 0 && first != nullptr; --run)
      std::memmove(first + (step.size - op.runs + run) * bytes, first + kept[run] * bytes, bytes);
  }
}

}  // namespace varve::ops
