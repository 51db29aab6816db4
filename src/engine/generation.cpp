#include "engine/generation.h"

#include <algorithm>
#include <utility>

#include "text/reply_parser.h"
#include "text/utf8.h"

namespace varve::engine {
namespace {

/// Turns tokens into the events and the text of a reply.
class ReplyWriter {
 public:
  ReplyWriter(const text::Tokenizer& tokenizer, bool in_reasoning, const EventHandler& on_event, Reply& reply)
      : tokenizer_(&tokenizer), parser_(in_reasoning), on_event_(&on_event), reply_(&reply) {}

  void push(Token token) {
    reply_->tokens.push_back(token);
    send({.kind = Event::Kind::kToken, .token = token});
    if (!tokenizer_->is_stop(token)) write(parser_.push(characters_.push(tokenizer_->bytes(token))));
  }

  /// A character that the end of the reply cut short is dropped.
  void finish() { write(parser_.finish()); }

  [[nodiscard]] bool cancelled() const { return cancelled_; }

 private:
  void write(const std::vector<text::ReplyEvent>& pieces) {
    for (const text::ReplyEvent& piece : pieces) {
      const bool reasoning = piece.kind == text::ReplyEvent::Kind::kReasoning;
      (reasoning ? reply_->reasoning : reply_->answer) += piece.text;
      send({.kind = reasoning ? Event::Kind::kReasoning : Event::Kind::kAnswer, .text = piece.text});
    }
  }

  void send(const Event& event) {
    if (!(*on_event_)(event)) cancelled_ = true;
  }

  const text::Tokenizer* tokenizer_;
  text::Utf8Streamer characters_;
  text::ReplyParser parser_;
  const EventHandler* on_event_;
  Reply* reply_;
  bool cancelled_ = false;
};

/// Takes the sequence back to a state that `prompt` continues. At least one token is left, for its logits.
void rewind_for(Runner& runner, Conversation& conversation, std::span<const Token> prompt) {
  const std::span<const Token> held = runner.tokens(conversation.sequence);
  const auto shared = std::ranges::mismatch(held, prompt.first(prompt.size() - 1)).in1 - held.begin();
  if (shared == std::ssize(held)) return;
  if (shared < conversation.checkpoint.tokens) conversation.checkpoint.tokens = 0;
  runner.restore(conversation.sequence, conversation.checkpoint);
}

/// Just after the last control token, where no later text can change how the prompt splits into tokens.
int start_of_last_turn(const text::Tokenizer& tokenizer, std::span<const Token> prompt) {
  const auto is_control = [&](Token token) {
    return std::cmp_less(token, tokenizer.size()) && tokenizer.type(token) == text::TokenType::kControl;
  };
  return static_cast<int>(prompt.rend() - std::find_if(prompt.rbegin() + 1, prompt.rend(), is_control));
}

/// Returns the logits after the prompt, or none if that was cancelled.
std::span<float> read_prompt(Runner& runner, Conversation& conversation, std::span<const Token> prompt,
                             int checkpoint_at, const EventHandler& on_event) {
  const int sequence = conversation.sequence;
  const int cached = runner.length(sequence);
  const int size = static_cast<int>(prompt.size());
  std::span<float> last_logits;
  for (int length = cached;; length = runner.length(sequence)) {
    if (!on_event({.kind = Event::Kind::kReading, .done = length - cached, .total = size - cached}))
      return {};
    if (length == size) return last_logits;
    if (length == checkpoint_at && length > conversation.checkpoint.tokens) {
      runner.save(sequence, conversation.checkpoint);
    }
    runner.read_chunk(sequence, length < checkpoint_at ? prompt.first(checkpoint_at) : prompt, size - 1,
                      [&](int /*position*/, std::span<float> logits) { last_logits = logits; });
  }
}

}  // namespace

Reply generate(Runner& runner, Conversation& conversation, const text::Tokenizer& tokenizer,
               const Request& request, Sampler& sampler, const EventHandler& on_event) {
  const std::span<const Token> prompt = request.prompt.tokens;
  const int sequence = conversation.sequence;
  rewind_for(runner, conversation, prompt);
  Reply reply{.finish = Reply::Finish::kCancelled, .cached_tokens = runner.length(sequence)};
  std::span<float> logits =
      read_prompt(runner, conversation, prompt, start_of_last_turn(tokenizer, prompt), on_event);
  if (logits.empty()) return reply;

  ReplyWriter writer(tokenizer, request.prompt.in_reasoning, on_event, reply);
  const auto finish_after = [&](Token token) -> std::optional<Reply::Finish> {
    if (tokenizer.is_stop(token)) return Reply::Finish::kStop;
    if (writer.cancelled()) return Reply::Finish::kCancelled;
    if (request.max_tokens == std::ssize(reply.tokens)) return Reply::Finish::kMaxTokens;
    if (runner.length(sequence) == runner.capacity().context) return Reply::Finish::kContextFull;
    return std::nullopt;
  };
  while (true) {
    const Token token = sampler.sample(logits, runner.length(sequence));
    writer.push(token);
    if (const std::optional<Reply::Finish> finish = finish_after(token)) {
      writer.finish();
      reply.finish = *finish;
      return reply;
    }
    logits = runner.step(sequence, token);
  }
}

}  // namespace varve::engine
