#include "engine/speculative/draft_rule.h"

#include <algorithm>
#include <ranges>

#include "model/network.h"

namespace varve::engine {

std::uint8_t DraftRule::confidence_of(std::span<const ops::TokenLogit> top, Token draft) {
  constexpr std::array<float, kConfidences - 1> kLeads{0.5F, 1, 2, 4, 8};
  if (top[0].token != draft) return 0;
  const float lead = top[0].logit - top[1].logit;
  return std::ranges::count_if(kLeads, [&](float least) { return lead >= least; });
}

DraftChain::Next DraftChain::add(std::uint8_t confidence, const DraftRule& rule) {
  confidences.at(size++) = confidence;
  chance *= rule.acceptance[confidence];
  if (chance < rule.least_to_verify) return Next::kDropLast;
  return chance < rule.least_to_extend ? Next::kStop : Next::kExtend;
}

int draft_head_halvings(std::span<const Token> tokens, int vocabulary) {
  constexpr std::size_t kRecent = 48;
  // The whole head takes about as much of a step as losing this share of the drafts does.
  constexpr double kHeadCost = 0.06;
  const std::span<const Token> recent = tokens.last(std::min(tokens.size(), kRecent));
  const auto loss = [&](int halvings) {
    const int size = model::draft_vocabulary(vocabulary, halvings);
    const auto missed = std::ranges::count_if(recent, [&](Token token) { return token >= size; });
    return static_cast<double>(missed) + kHeadCost * static_cast<double>(recent.size()) * size / vocabulary;
  };
  return std::ranges::min(std::views::iota(0, model::kMostHeadHalvings + 1), {}, loss);
}

}  // namespace varve::engine
