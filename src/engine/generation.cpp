#include "engine/generation.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace varve::engine {
namespace {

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

struct StoppedMidPass : std::exception {};

/// Returns the logits after the prompt, or none if that was cancelled.
std::span<float> read_prompt(Runner& runner, Conversation& conversation, std::span<const Token> prompt,
                             int checkpoint_at, const EventHandler& on_event) try {
  const int sequence = conversation.sequence;
  const int cached = runner.length(sequence);
  const int size = static_cast<int>(prompt.size());
  const auto report = [&](int position) {
    return on_event({.kind = Event::Kind::kReading, .done = position - cached, .total = size - cached});
  };
  std::span<float> last_logits;
  for (int length = cached;; length = runner.length(sequence)) {
    if (!report(length)) return {};
    if (length == size) return last_logits;
    const int end = length < checkpoint_at ? checkpoint_at : size;
    const model::PassShape pass = runner.next_pass(sequence, end);
    // A long pass can be stopped halfway, and then goes back to its start.
    if ((length == checkpoint_at || pass.chunks > 1) && length > conversation.checkpoint.tokens) {
      runner.save(sequence, conversation.checkpoint);
    }
    runner.read_pass(
        sequence, prompt.first(end), size - 1,
        [&](int /*position*/, std::span<float> logits) { last_logits = logits; },
        [&](double share) {
          if (!report(length + static_cast<int>(share * (pass.end - length)))) throw StoppedMidPass();
        });
  }
} catch (const StoppedMidPass&) {
  runner.restore(conversation.sequence, conversation.checkpoint);
  return {};
}

}  // namespace

void forget(Runner& runner, Conversation& conversation) {
  conversation.checkpoint.tokens = 0;
  runner.restore(conversation.sequence, conversation.checkpoint);
}

Reply generate(Runner& runner, Conversation& conversation, const text::Tokenizer& tokenizer,
               std::span<const Token> prompt, Responder& responder, const EventHandler& on_event) try {
  const int sequence = conversation.sequence;
  rewind_for(runner, conversation, prompt);
  const int cached_tokens = runner.length(sequence);
  const auto finish = [&](Reply::Finish reason) {
    Reply reply = responder.finish(reason);
    reply.cached_tokens = cached_tokens;
    return reply;
  };
  responder.prepare();
  std::span<float> logits =
      read_prompt(runner, conversation, prompt, start_of_last_turn(tokenizer, prompt), on_event);
  if (logits.empty()) return finish(Reply::Finish::kCancelled);

  while (true) {
    const Token token = responder.next(logits, runner.length(sequence));
    if (responder.ended()) return finish(*responder.ended());
    if (runner.length(sequence) == runner.capacity().context) return finish(Reply::Finish::kContextFull);
    logits = runner.step(sequence, token);
  }
} catch (...) {
  // The state may hold a NaN, or half of a step, and so may the checkpoint.
  forget(runner, conversation);
  throw;
}

}  // namespace varve::engine
