#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/sampling/token_sampler.h"
#include "text/structured/token_set.h"
#include "varve/request.h"

namespace varve::engine {

/// Sampling with every value filled in. Its defaults leave the model's distribution alone.
struct SamplingRules {
  float temperature = 1;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float repetition_penalty = 1;
  std::uint64_t seed = 0;
  std::vector<TokenBias> logit_bias;
};

/// Fills in what `sampling` leaves unset from `defaults`. Throws for a value out of range.
SamplingRules sampling_rules(const Sampling& sampling, SamplingRules defaults);

/// Picks the tokens of one reply. Its noise depends on the seed, the position and the token alone, so a reply
/// is the same however its steps were scheduled.
class Sampler {
 public:
  /// It never picks a `masked` token. Throws for the bias of a token past `vocabulary`.
  Sampler(const SamplingRules& rules, int vocabulary, std::span<const Token> masked,
          std::span<const Token> prompt);

  /// Picks the token for `position`. It downloads the whole row only if a token outside the top logits could
  /// matter, so the token is the same either way.
  Token pick(const LogitRow& logits, int position, text::TokenSet allowed = {});
  /// Picks a draft for `position` with the same noise, from a draft model's top logits alone. `drafts` are
  /// those before it. It never fails, since a bad draft is only rejected.
  Token draft(std::span<const ops::TokenLogit> top, int position, std::span<const Token> drafts);
  /// Counts a token of the reply, for the penalties.
  void count(Token token);
  /// TokenSampler::draw_rule. The rule knows no bias and no mask.
  ops::DrawRule draw_rule(int position, std::span<std::uint8_t> counts);

  /// While the presence penalty is lifted it is not applied, and tokens are still counted.
  void lift_presence_penalty(bool lifted) { presence_is_lifted_ = lifted; }

 private:
  [[nodiscard]] ops::Penalties penalties() const;
  void share_count(Token token, int count);
  [[nodiscard]] float reach() const;
  void gather_from_top(std::span<const ops::TokenLogit> top, text::TokenSet allowed,
                       std::span<const Token> drafts);
  [[nodiscard]] bool holds_all_candidates(std::span<const ops::TokenLogit> top) const;
  void gather_from_row(std::span<float> logits, text::TokenSet allowed);
  void rank_top_k();
  std::optional<Token> choose_candidate(int position);
  void weigh();
  void keep_top_p();
  [[nodiscard]] double total_weight() const;
  [[nodiscard]] Token draw(int position) const;

  SamplingRules rules_;
  bool raises_logits_ = false;  ///< Whether a penalty or a bias can lift a token.
  bool presence_is_lifted_ = false;
  std::vector<Token> masked_;  ///< Ascending.
  /// How often the reply holds each token that is penalised. A token that only the prompt holds has 0.
  std::unordered_map<Token, int> counts_;
  std::span<std::uint8_t> shared_counts_;    ///< The same for a device, if one has asked for a rule.
  std::vector<ops::TokenLogit> candidates_;  ///< `weigh` turns their logits into weights.
};

}  // namespace varve::engine
