#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/output/output_processor.h"
#include "engine/output/stop_tokens.h"
#include "engine/output/thinking_limit.h"
#include "engine/sampling/logprobs.h"
#include "engine/sampling/sampler.h"
#include "text/structured/token_mask.h"

namespace varve::engine {

/// What a reply needs to know of a model's tokens. It all outlives the reply.
struct Vocab {
  const text::Tokenizer* tokenizer = nullptr;
  const text::MaskCompiler* masks = nullptr;
  int size = 0;                    ///< The logits in a row.
  std::span<const Token> padding;  ///< The ids below `size` that are no token.
};

/// Samples one reply under its request's rules. Those depend on the text so far, so it parses each token
/// before it samples the next: the grammar starts after the reasoning, and tool calls are spared a penalty.
///
/// It closes the think block for the model for the causes in Reply::ThinkingCut.
class ReplyGenerator final : public TokenSampler {
 public:
  /// The request outlives it. Throws for whatever is wrong with the request, except for its tokens.
  ReplyGenerator(const Vocab& vocab, const Request& request, const SamplingRules& rules, int context);

  /// Starts on the first token's mask, to hide its cost behind the prefill. `on_mask_ready` is called on
  /// another thread, whenever a mask has been worked out.
  void prepare(std::function<void()> on_mask_ready);

  bool wait_until_ready(Deadline deadline) override { return !mask_ || mask_->wait_until(deadline); }
  Token sample(const LogitRow& logits, int position) override;
  [[nodiscard]] bool ends_run() const override { return ended_ || wants_checkpoint_; }
  Token draft(std::span<const ops::TokenLogit> top, int position, std::span<const Token> drafts) override;
  ops::DrawRule draw_rule(int position, std::span<std::uint8_t> counts) override;

  /// Why the reply ends with the last token, if it does.
  [[nodiscard]] std::optional<Reply::Finish> ended() const { return ended_; }
  /// Whether the last token opens the first tool call of a long reply. Clients rewrite calls, so the next
  /// prompt is likely to diverge there.
  [[nodiscard]] bool wants_checkpoint() const { return wants_checkpoint_; }
  /// Returns null if the request allows any reply.
  [[nodiscard]] const text::ReplyGrammar* grammar() const { return grammar_ ? &*grammar_ : nullptr; }
  /// Returns the events since the last call.
  std::vector<OwnedEvent> take_events() { return output_.take_events(); }
  /// Ends the reply, for the cause `otherwise` unless it has `ended`, and releases the text that was held
  /// back.
  ReplyEnding finish(Reply::Finish otherwise);

 private:
  [[nodiscard]] bool copies_text() const;
  [[nodiscard]] bool opens_call(Token token) const;
  void update_penalties();
  Token choose(const LogitRow& logits, int position);
  void close_thinking(Reply::ThinkingCut cause);
  void advance_mask(Token token);

  const text::Tokenizer* tokenizer_;
  const Request* request_;
  Sampler sampler_;
  std::optional<Logprobs> logprobs_;
  std::optional<text::ReplyGrammar> grammar_;
  std::optional<text::TokenMask> mask_;
  std::optional<std::string>
      thought_;  ///< The text so far, while the think block that the prompt opened lasts.
  OutputProcessor output_;
  StopTokens stop_tokens_;
  std::vector<Token> closing_;  ///< The tokens that close the think block.
  ThinkingLimit thinking_limit_;
  Reply::ThinkingCut thinking_cut_ = Reply::ThinkingCut::kNone;
  std::span<const Token> forced_;  ///< The rest of `closing_`, while the block is being closed.
  int count_ = 0;
  bool has_called_ = false;
  bool wants_checkpoint_ = false;
  std::optional<Reply::Finish> ended_;
};

}  // namespace varve::engine
