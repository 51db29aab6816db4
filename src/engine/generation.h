// One request on one sequence: reading its prompt, and writing its reply.
#pragma once

#include "engine/responder.h"
#include "engine/runner.h"
#include "text/tokenizer.h"
#include "varve/request.h"

namespace varve::engine {

/// A sequence of a runner, and the checkpoint that it keeps from one request to the next.
///
/// Recurrent state cannot be cut back, and templates rewrite a chat's last answer once another turn follows.
/// So the checkpoint stands at the start of that answer's turn, and the next prompt is read from there at
/// worst.
struct Conversation {
  int sequence = 0;
  Checkpoint checkpoint;
};

/// The next prompt is read from its start.
void forget(Runner& runner, Conversation& conversation);

/// The prompt has been checked, and `on_event` is not empty. If it throws, the conversation is forgotten.
Reply generate(Runner& runner, Conversation& conversation, const text::Tokenizer& tokenizer,
               std::span<const Token> prompt, Responder& responder, const EventHandler& on_event);

}  // namespace varve::engine
