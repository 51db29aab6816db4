#include "text/reply_parser.h"

namespace varve::text {
namespace {

std::string& text_of(ReplyEvent::Kind kind, std::vector<ReplyEvent>& events) {
  if (events.empty() || events.back().kind != kind) events.push_back({.kind = kind});
  return events.back().text;
}

}  // namespace

ReplyParser::ReplyParser(bool in_reasoning)
    : state_(in_reasoning ? State::kBeforeReasoning : State::kStart) {}

std::vector<ReplyEvent> ReplyParser::push(std::string_view text) {
  std::vector<ReplyEvent> events;
  for (const char byte : text) step(byte, events);
  return events;
}

std::vector<ReplyEvent> ReplyParser::finish() {
  std::vector<ReplyEvent> events;
  release(events);
  return events;
}

bool ReplyParser::in_reasoning() const {
  return state_ == State::kBeforeReasoning || state_ == State::kReasoning;
}

void ReplyParser::step(char byte, std::vector<ReplyEvent>& events) {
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
    text_of(ReplyEvent::Kind::kAnswer, events) += byte;
  } else if (!hold(byte)) {
    release(events);
    // A tag has only one '<', so after a false start the next can begin no earlier than this byte.
    if (!hold(byte)) text_of(ReplyEvent::Kind::kReasoning, events) += byte;
  }
}

// Takes the byte if it continues what is held back, and moves on once the tag is whole.
bool ReplyParser::hold(char byte) {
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

void ReplyParser::release(std::vector<ReplyEvent>& events) {
  if (held_newlines_ + held_tag_bytes_ == 0) return;
  text_of(in_reasoning() ? ReplyEvent::Kind::kReasoning : ReplyEvent::Kind::kAnswer, events)
      .append(held_newlines_, '\n')
      .append(awaited_tag().substr(0, held_tag_bytes_));
  held_newlines_ = held_tag_bytes_ = 0;
}

std::string_view ReplyParser::awaited_tag() const { return state_ == State::kStart ? "<think>" : "</think>"; }

}  // namespace varve::text
