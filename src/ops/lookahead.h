// The ops with which a device goes from one step's logits to the next step's inputs, without the host.
// The host checks their tokens against its own, so these ops decide how soon a reply comes, never what it is.
#pragma once

#include <cstdint>

#include "ops/matrix.h"
#include "ops/sampling.h"
#include "ops/step.h"

namespace varve::ops {

constexpr std::int32_t kNoDraft = -1;

/// How one row's token is drawn. Each member is made of 32-bit words, so a kernel can read it from the host.
struct DrawRule {
  float temperature = 1;  ///< Above 0.
  std::int32_t top_k = TopLogits::kCount;
  float top_p = 1;
  float min_p = 0;
  Penalties penalties;
  std::uint32_t noise[2] = {};  ///< The low and the high half of the position's `noise_state`.
  std::int32_t sequence = 0;    ///< Its row of DrawTokens::counts.
  std::int32_t draft_count = 0;
  std::int32_t drafts[kMaxDecodeRun] = {};  ///< The tokens before this one that `counts` still lacks.
  std::int32_t next_draft = kNoDraft;       ///< The input of the sequence's next row, if it has one.
};

struct DrawnToken {
  std::int32_t token = 0;
  std::int32_t next_draft = kNoDraft;  ///< As in the row's rule.

  [[nodiscard]] VARVE_PORTABLE bool accepts_next() const { return token == next_draft; }
  [[nodiscard]] VARVE_PORTABLE bool ends_run() const { return next_draft == kNoDraft; }
};

/// Draws a token from each row's top logits:
///
/// 1. A token that is counted, or is among the rule's drafts, is penalised.
/// 2. The best `top_k` each weigh exp((logit - best) / temperature).
/// 3. One stays if it weighs at least `min_p`, and those before it have less than `top_p` of the weight.
/// 4. The winner has the least -ln(1 - token_noise) / weight.
///
/// If the best logit is not finite, the token is 0. A near tie may go either way.
struct DrawTokens {
  /// The bytes in a row of `counts`.
  static constexpr int pitch_for(int vocabulary) { return round_up(vocabulary, 4); }

  const TokenLogit* top = nullptr;  ///< [step.size, TopLogits::kCount], perhaps in staging memory
  const DrawRule* rules = nullptr;  ///< [step.size], perhaps in staging memory
  /// [sequences, pitch], perhaps in staging memory: 0 for no penalty, or 1 + the token's count in the reply.
  const std::uint8_t* counts = nullptr;
  int pitch = 0;
  DrawnToken* drawn = nullptr;     ///< [step.size]
  DrawnToken* reported = nullptr;  ///< The same again, perhaps in staging memory.
};

/// Looks up the drawn tokens: output_c = scale * table[token], with the bits of quant::dequantize.
struct EmbedTokens {
  Matrix table;  ///< Perhaps in staging memory, which never changes.
  float scale = 1;
  const DrawnToken* drawn = nullptr;  ///< [step.size]
  int copies = 1;
  float* output = nullptr;  ///< [step.size, copies, table.columns]
};

/// Each of the step's `runs` keeps one row: the first that does not accept the next. In each array, the kept
/// rows become the last ones, in their order. The others are left undefined.
struct AcceptDrafts {
  static constexpr int kMostArrays = 4;

  struct Array {
    void* rows = nullptr;  ///< [step.size, words] of 32 bits, updated. It may be null.
    int words = 0;
  };

  const DrawnToken* drawn = nullptr;  ///< [step.size]
  int runs = 0;
  Array arrays[kMostArrays];
};

}  // namespace varve::ops
