#include "engine/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <format>
#include <limits>
#include <random>
#include <string_view>
#include <utility>

namespace varve::engine {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();

template <class T>
void take(const std::optional<T>& value, std::string_view name, T lowest, T highest, T& rule) {
  if (!value) return;
  const bool in_range = *value >= lowest && *value <= highest;
  if (!in_range) {
    throw Error(std::format("the {} cannot be {}", name, *value),
                std::format("give a number from {} to {}", lowest, highest));
  }
  rule = *value;
}

std::uint64_t random_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

constexpr std::size_t kBlock = 2 * text::TokenSet::kWordTokens;

/// It has no branch, so that the compiler makes vector code of it.
bool any_above(std::span<const float, kBlock> logits, float threshold) {
  int above = 0;
  for (const float logit : logits) above += logit > threshold ? 1 : 0;
  return above > 0;
}

}  // namespace

SamplingRules sampling_rules(const Sampling& sampling, SamplingRules defaults) {
  SamplingRules rules = std::move(defaults);
  take(sampling.temperature, "temperature", 0.0F, 100.0F, rules.temperature);
  if (rules.temperature == 0) {
    rules.presence_penalty = rules.frequency_penalty = 0;
    rules.repetition_penalty = 1;
  }
  take(sampling.top_k, "top-k", 0, std::numeric_limits<int>::max(), rules.top_k);
  take(sampling.top_p, "top-p", 0.0F, 1.0F, rules.top_p);
  take(sampling.min_p, "min-p", 0.0F, 1.0F, rules.min_p);
  take(sampling.presence_penalty, "presence penalty", -100.0F, 100.0F, rules.presence_penalty);
  take(sampling.frequency_penalty, "frequency penalty", -100.0F, 100.0F, rules.frequency_penalty);
  take(sampling.repetition_penalty, "repetition penalty", 0.01F, 100.0F, rules.repetition_penalty);
  for (const auto& [token, bias] : sampling.logit_bias) {
    take(std::optional(bias), "logit bias", -100.0F, 100.0F, rules.logit_bias.emplace_back(token).bias);
  }
  rules.seed = sampling.seed ? *sampling.seed : random_seed();
  return rules;
}

Sampler::Sampler(const SamplingRules& rules, int vocabulary, std::span<const Token> masked,
                 std::span<const Token> prompt)
    : rules_(rules),
      raises_logits_(rules.presence_penalty < 0 || rules.frequency_penalty < 0 ||
                     rules.repetition_penalty < 1),
      masked_(masked.begin(), masked.end()) {
  if (rules_.temperature == 0) rules_.top_k = 1;
  for (const auto& [token, bias] : rules_.logit_bias) {
    raises_logits_ = raises_logits_ || bias > 0;
    if (token >= 0 && token < vocabulary) continue;
    throw Error(std::format("logit_bias has the token id {}", token),
                std::format("give ids from 0 to {}", vocabulary - 1));
  }
  std::ranges::stable_sort(rules_.logit_bias, {}, &TokenBias::token);
  std::ranges::sort(masked_);
  if (rules_.repetition_penalty == 1) return;
  for (const Token token : prompt) counts_.try_emplace(token);
}

Token Sampler::pick(const LogitRow& logits, int position, text::TokenSet allowed) {
  const bool may_suffice = !logits.top.empty() && !raises_logits_ && rules_.top_k > 0;
  if (may_suffice) gather_from_top(logits.top, allowed, {});
  if (!may_suffice || !holds_all_candidates(logits.top)) gather_from_row(logits.download(), allowed);
  if (const std::optional<Token> token = choose_candidate(position)) return *token;
  throw Error("the model's logits are not finite numbers",
              "the file's weights may be damaged: compare its checksum with the publisher's",
              Error::Kind::kDevice);
}

Token Sampler::draft(std::span<const ops::TokenLogit> top, int position, std::span<const Token> drafts) {
  gather_from_top(top, {}, drafts);
  return choose_candidate(position).value_or(0);
}

/// Returns nothing if the logits are not finite.
std::optional<Token> Sampler::choose_candidate(int position) {
  if (candidates_.empty() || !std::isfinite(std::ranges::min(candidates_, ops::ranks_before).logit))
    return std::nullopt;
  if (candidates_.size() == 1) return candidates_.front().token;
  weigh();
  keep_top_p();
  std::erase_if(candidates_,
                [&](const ops::TokenLogit& candidate) { return candidate.logit < rules_.min_p; });
  return draw(position);
}

ops::Penalties Sampler::penalties() const {
  return {presence_is_lifted_ ? 0 : rules_.presence_penalty, rules_.frequency_penalty,
          rules_.repetition_penalty};
}

void Sampler::count(Token token) { share_count(token, ++counts_[token]); }

void Sampler::share_count(Token token, int count) {
  if (!shared_counts_.empty()) shared_counts_[token] = std::min(1 + count, UINT8_MAX);
}

ops::DrawRule Sampler::draw_rule(int position, std::span<std::uint8_t> counts) {
  if (std::exchange(shared_counts_, counts).data() != counts.data()) {
    std::ranges::fill(counts, 0);
    for (const auto& [token, count] : counts_) share_count(token, count);
  }
  const std::uint64_t noise = ops::noise_state(rules_.seed, position);
  return {.temperature = rules_.temperature > 0 ? rules_.temperature : 1,
          .top_k = rules_.top_k > 0 ? rules_.top_k : ops::TopLogits::kCount,
          .top_p = rules_.top_p,
          .min_p = rules_.min_p,
          .penalties = penalties(),
          .noise = {static_cast<std::uint32_t>(noise), static_cast<std::uint32_t>(noise >> 32)}};
}

/// A whole vocabulary this far below the best token has less than a ten-millionth of its weight.
float Sampler::reach() const { return 30 * std::max(rules_.temperature, 1.0F); }

/// `drafts` count for the penalties as if the reply held them already.
void Sampler::gather_from_top(std::span<const ops::TokenLogit> top, text::TokenSet allowed,
                              std::span<const Token> drafts) {
  candidates_.clear();
  for (auto [logit, token] : top) {
    if (token < 0 || !allowed.contains(token) || std::ranges::binary_search(masked_, token)) continue;
    const auto counted = counts_.find(token);
    const auto drafted = static_cast<int>(std::ranges::count(drafts, token));
    if (counted != counts_.end() || drafted > 0)
      logit = penalties().apply(logit, drafted + (counted != counts_.end() ? counted->second : 0));
    for (const TokenBias& entry : std::ranges::equal_range(rules_.logit_bias, token, {}, &TokenBias::token))
      logit += entry.bias;
    if (logit > kNever) candidates_.push_back({logit, token});
  }
  if (rules_.top_k > 0) rank_top_k();
}

/// No token outside the top logits exceeds the last of them, and penalties only lower it further.
bool Sampler::holds_all_candidates(std::span<const ops::TokenLogit> top) const {
  if (candidates_.empty()) return false;
  const float others = top.back().logit;
  return others <= candidates_.front().logit - reach() ||
         (std::ssize(candidates_) == rules_.top_k && others < candidates_.back().logit);
}

/// A threshold rises as better logits turn up, and soon lets the scan skip nearly every block.
void Sampler::gather_from_row(std::span<float> logits, text::TokenSet allowed) {
  for (const auto& [token, count] : counts_) logits[token] = penalties().apply(logits[token], count);
  for (const auto& [token, bias] : rules_.logit_bias) logits[token] += bias;
  for (const Token token : masked_) logits[token] = kNever;

  const std::size_t most = rules_.top_k > 0 ? rules_.top_k : logits.size();
  float threshold = kNever;
  candidates_.clear();
  for (std::size_t start = 0; start < logits.size(); start += kBlock) {
    const std::size_t word = start / text::TokenSet::kWordTokens;
    std::uint64_t left = allowed.word(word) | std::uint64_t{allowed.word(word + 1)} << 32;
    if (const std::size_t rest = logits.size() - start; rest < kBlock) {
      left &= (std::uint64_t{1} << rest) - 1;
    } else if (left == 0 || !any_above(logits.subspan(start).first<kBlock>(), threshold)) {
      continue;
    }
    for (; left != 0; left &= left - 1) {
      const std::size_t token = start + std::countr_zero(left);
      if (logits[token] > threshold) {
        candidates_.push_back({logits[token], static_cast<Token>(token)});
        threshold = std::max(threshold, logits[token] - reach());
      }
    }
    if (candidates_.size() < 2 * most) continue;
    std::ranges::nth_element(candidates_, candidates_.begin() + rules_.top_k - 1, ops::ranks_before);
    candidates_.resize(most);
    threshold = std::max(threshold, candidates_.back().logit);
  }
  if (rules_.top_k > 0) rank_top_k();
}

/// Sorts the candidates, and keeps the first k that are within reach of the best.
void Sampler::rank_top_k() {
  std::ranges::sort(candidates_, ops::ranks_before);
  candidates_.resize(std::min<std::size_t>(candidates_.size(), rules_.top_k));
  while (candidates_.size() > 1 && candidates_.back().logit <= candidates_.front().logit - reach())
    candidates_.pop_back();
}

/// Turns logits into weights, of which the best is 1.
void Sampler::weigh() {
  const float best = std::ranges::min(candidates_, ops::ranks_before).logit;
  for (ops::TokenLogit& candidate : candidates_) {
    candidate.logit = std::exp((candidate.logit - best) / rules_.temperature);
  }
}

/// Sorts only as far as it must, since a few tokens usually hold nearly all of the weight.
void Sampler::keep_top_p() {
  if (rules_.top_p == 1) return;
  const double wanted = rules_.top_p * total_weight();
  double kept = 0;
  auto sorted_end = candidates_.begin();
  for (auto next = candidates_.begin(); next != candidates_.end(); ++next) {
    if (next == sorted_end) {
      sorted_end += std::min(64 + 8 * (next - candidates_.begin()), candidates_.end() - next);
      std::partial_sort(next, sorted_end, candidates_.end(), ops::ranks_before);
    }
    kept += next->logit;
    if (kept >= wanted) {
      candidates_.erase(next + 1, candidates_.end());
      return;
    }
  }
}

double Sampler::total_weight() const {
  double total = 0;
  for (const ops::TokenLogit& candidate : candidates_) total += candidate.logit;
  return total;
}

/// The Gumbel-max trick, as a race: each token takes an exponential time, divided by its weight, and the
/// first to arrive wins. That has exactly the weights' distribution. Since each token has its own noise, a
/// draft from slightly different weights nearly always has the same winner (Daliri, Musco and Suresh,
/// arXiv:2408.07978).
Token Sampler::draw(int position) const {
  const std::uint64_t state = ops::noise_state(rules_.seed, position);
  Token winner = candidates_.front().token;
  double best_time = std::numeric_limits<double>::infinity();
  for (const auto [weight, token] : candidates_) {
    const double noise = ops::token_noise(state, token);
    // Since -ln(1 - x) exceeds x, most of a large vocabulary needs no logarithm.
    if (weight == 0 || noise >= best_time * weight) continue;
    if (const double time = -std::log1p(-noise) / weight; time < best_time) {
      best_time = time;
      winner = token;
    }
  }
  return winner;
}

}  // namespace varve::engine
