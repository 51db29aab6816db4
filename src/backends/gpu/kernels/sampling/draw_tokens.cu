// Draws each row's token. Bound by two trips to the host's memory: one for the rule and the top logits, and
// one for their counts. A block takes a row, and a thread one of its candidates.
#include <algorithm>

#include "backends/gpu/kernels/ops.h"
#include "backends/gpu/wave/signals.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kCandidates = ops::TopLogits::kCount;
constexpr int kRuleWords = sizeof(ops::DrawRule) / sizeof(std::int32_t);

struct Shared {
  ops::DrawRule rule;
  ops::TokenLogit candidates[kCandidates];
  ops::TokenLogit ranked[kCandidates];
  float weights[kCandidates];
  float times[kCandidates];
};

VARVE_DEVICE std::int32_t read_word(const void* host, std::int64_t index) {
  return wave::read_host(static_cast<const std::int32_t*>(host) + index);
}

VARVE_DEVICE float penalised(const ops::DrawTokens& op, const ops::DrawRule& rule,
                             ops::TokenLogit candidate) {
  const int token = candidate.token;
  const auto word =
      static_cast<std::uint32_t>(read_word(op.counts + std::int64_t{rule.sequence} * op.pitch, token / 4));
  const int counted = static_cast<int>(word >> (token % 4 * 8) & 0xFF);
  int drafted = 0;
  for (int i = 0; i < rule.draft_count; ++i) drafted += rule.drafts[i] == token ? 1 : 0;
  if (counted + drafted == 0) return candidate.logit;
  return rule.penalties.apply(candidate.logit, std::max(counted - 1, 0) + drafted);
}

/// Returns when the candidate of this rank arrives in the race, which is never if it is cut off.
VARVE_DEVICE float race_time(const Shared& shared, int rank) {
  const ops::DrawRule& rule = shared.rule;
  float before = 0;
  float total = 0;
  VARVE_UNROLL_BY(8)
  for (int other = 0; other < kCandidates; ++other) {
    total += shared.weights[other];
    if (other < rank) before = total;
  }
  const float weight = shared.weights[rank];
  const bool stays = weight > 0 && weight >= rule.min_p && before < rule.top_p * total;
  const std::uint64_t state = rule.noise[0] | std::uint64_t{rule.noise[1]} << 32;
  const auto noise = static_cast<float>(ops::token_noise(state, shared.ranked[rank].token));
  return stays ? -log1pf(-noise) / weight : INFINITY;
}

VARVE_KERNEL(kCandidates, 1) void draw_tokens(ops::DrawTokens op) {
  Shared& shared = *wave::shared<Shared>();
  const int thread = wave::thread();
  const std::int64_t row = wave::block_x();
  wave::await_inputs();
  const ops::TokenLogit* listed = op.top + row * kCandidates + thread;
  ops::TokenLogit own{bits_as<float>(read_word(listed, 0)), read_word(listed, 1)};
  if (thread < kRuleWords) wave::shared<std::int32_t>()[thread] = read_word(op.rules + row, thread);
  wave::sync_block();

  // The entries past a small vocabulary need an order among themselves, after all tokens.
  own = own.token < 0 ? ops::TokenLogit{-INFINITY, op.pitch + thread}
                      : ops::TokenLogit{penalised(op, shared.rule, own), own.token};
  shared.candidates[thread] = own;
  wave::sync_block();
  int rank = 0;
  VARVE_UNROLL_BY(8)
  for (const ops::TokenLogit& other : shared.candidates) rank += ops::ranks_before(other, own) ? 1 : 0;
  shared.ranked[rank] = own;
  wave::sync_block();

  const float best = shared.ranked[0].logit;
  shared.weights[rank] =
      rank < shared.rule.top_k ? wave::fast_exp((own.logit - best) / shared.rule.temperature) : 0;
  wave::sync_block();
  shared.times[rank] = race_time(shared, rank);
  wave::sync_block();
  if (thread > 0) return;

  int winner = 0;
  float least_time = INFINITY;
  VARVE_UNROLL_BY(8)
  for (int other = 0; other < kCandidates; ++other) {
    if (shared.times[other] < least_time) winner = other;
    least_time = fminf(least_time, shared.times[other]);
  }
  const ops::DrawnToken drawn{fabsf(best) < INFINITY ? shared.ranked[winner].token : 0,
                              shared.rule.next_draft};
  op.drawn[row] = drawn;
  op.reported[row] = drawn;
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::DrawTokens& op) {
  static_assert(kRuleWords <= kCandidates);
  context.stream.launch(draw_tokens, {{step.size}, kCandidates, sizeof(Shared)}, op);
}

}  // namespace varve::gpu::VARVE_TARGET
