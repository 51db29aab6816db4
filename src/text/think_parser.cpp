#include "text/think_parser.h"

#include "text/call_syntax.h"

namespace varve::text {

ThinkParser::ThinkParser(bool in_reasoning)
    : state_(in_reasoning ? State::kBeforeReasoning : State::kStart) {}

std::vector<ReplyEvent> ThinkParser::push(std::string_view text) {
  std::vector<ReplyEvent> events;
  for (const char byte : text) step(byte, events);
  return events;
}

std::vector<ReplyEvent> ThinkParser::finish() {
  std::vector<ReplyEvent> events;
  release(events);
  return events;
}

bool ThinkParser::in_reasoning() const {
  return state_ == State::kBeforeReasoning || state_ == State::kReasoning;
}

void ThinkParser::step(char byte, std::vector<ReplyEvent>& events) {
  if (state_ == State::kBeforeReasoning || state_ == State::kBeforeAnswer) {
    if (byte == '\n') return;
    state_ = in_reasoning() ? State::kReasoning : State::kAnswer;
  }
  if (state_ == State::kStart) {
    if (hold(byte)) return;
    release(events);
    state_ = State::kAnswer;
  }
  if (state_ == State::kAnswer) {
    append(events, ReplyEvent::Kind::kAnswer, {&byte, 1});
  } else if (!hold(byte)) {
    release(events);
    // A tag has only one '<', so after a false start the next can begin no earlier than this byte.
    if (!hold(byte)) append(events, ReplyEvent::Kind::kReasoning, {&byte, 1});
  }
}

// Takes the byte if it continues what is held back, and moves on once the tag is whole.
bool ThinkParser::hold(char byte) {
  if (byte == '\n' && held_tag_bytes_ == 0) {
    ++held_newlines_;
    return true;
  }
  if (byte != awaited_tag()[held_tag_bytes_]) return false;
  if (++held_tag_bytes_ == awaited_tag().size()) {
    state_ = state_ == State::kStart ? State::kBeforeReasoning : State::kBeforeAnswer;
    held_newlines_ = held_tag_bytes_ = 0;
  }
  return true;
}

void ThinkParser::release(std::vector<ReplyEvent>& events) {
  if (held_newlines_ + held_tag_bytes_ == 0) return;
  append(events, in_reasoning() ? ReplyEvent::Kind::kReasoning : ReplyEvent::Kind::kAnswer,
         std::string(held_newlines_, '\n').append(awaited_tag().substr(0, held_tag_bytes_)));
  held_newlines_ = held_tag_bytes_ = 0;
}

std::string_view ThinkParser::awaited_tag() const {
  return state_ == State::kStart ? kThinkOpen : kThinkClose;
}

}  // namespace varve::text
