#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ops/sampling.h"
#include "ops/step.h"
#include "varve/token.h"

namespace varve::engine {

/// Ends a chain of the MTP block's drafts where the block is unsure. A draft's confidence is a class of how
/// far its logit leads the best other one. The default rule ends no chain.
struct DraftRule {
  static constexpr int kConfidences = 6;

  static std::uint8_t confidence_of(std::span<const ops::TokenLogit> top, Token draft);

  /// For each confidence, the chance that a draft is accepted if those before it were.
  std::array<double, kConfidences> acceptance{};
  double least_to_verify = 0;  ///< A draft is worth its row if its whole chain has this chance.
  double least_to_extend = 0;  ///< A chain with this chance is worth another run of the MTP block.
};

/// One sequence's drafts from the MTP block in one step.
struct DraftChain {
  enum class Next : std::uint8_t { kExtend, kStop, kDropLast };

  Next add(std::uint8_t confidence, const DraftRule& rule);

  std::array<std::uint8_t, ops::kMaxDecodeRun> confidences{};
  int size = 0;   ///< It counts a draft that was dropped.
  int right = 0;  ///< How many of the first drafts equal the sampled tokens, dropped or not.
  double chance = 1;
};

/// Returns how often to halve the vocabulary for a draft that follows `tokens`. A tokenizer numbers its
/// common tokens first, so most text needs only the start of the head. Other text, such as Chinese, keeps all
/// of it.
int draft_head_halvings(std::span<const Token> tokens, int vocabulary);

}  // namespace varve::engine
