// Holds sampling to a grammar. Only token_mask.cpp knows the library that does the work.
#pragma once

#include <memory>
#include <span>

#include "text/reply_grammar.h"
#include "text/tokenizer.h"

namespace varve::text {

/// Follows one reply through its grammar.
class TokenMask {
 public:
  ~TokenMask();
  TokenMask(TokenMask&& other) noexcept;
  TokenMask& operator=(TokenMask&& other) noexcept;

  /// Starts to work out which tokens may come next, on another thread, so that this can go on while the
  /// device computes the logits. Without it, `apply` does that work.
  void prepare();

  /// Sets the logits of all other tokens to minus infinity. `may_stop` also spares those that end the turn.
  /// Throws if that leaves none.
  void apply(std::span<float> logits, bool may_stop = false);

  /// False, and nothing changes, if the grammar does not allow the token.
  [[nodiscard]] bool accept(Token token);

 private:
  friend class MaskCompiler;
  struct Impl;
  explicit TokenMask(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

/// Compiles grammars for one vocabulary, and remembers the latest. Threads may share one.
class MaskCompiler {
 public:
  /// Costs nothing until the first grammar.
  explicit MaskCompiler(const Tokenizer& tokenizer);
  ~MaskCompiler();
  MaskCompiler(const MaskCompiler&) = delete;
  MaskCompiler& operator=(const MaskCompiler&) = delete;

  /// Throws, with the name of its field, for a schema that is broken or cannot be enforced.
  [[nodiscard]] TokenMask start(const ReplyGrammar& grammar) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace varve::text
