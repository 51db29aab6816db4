#include "text/reply_parser.h"

#include <algorithm>

namespace varve::text {
namespace {

using Kind = ReplyEvent::Kind;

}  // namespace

ReplyParser::ReplyParser(const ToolSet& tools, Options options)
    : tools_(&tools),
      calls_in_reasoning_(options.calls_in_reasoning),
      think_(options.in_reasoning),
      answer_(tools),
      reasoning_(tools) {}

std::vector<ReplyEvent> ReplyParser::push(std::string_view text) {
  if (tools_->empty()) return think_.push(text);
  std::vector<ReplyEvent> events;
  read(think_.push(text), events);
  return events;
}

std::vector<ReplyEvent> ReplyParser::finish(Ending ending) {
  if (tools_->empty()) return think_.finish();
  std::vector<ReplyEvent> events;
  read(think_.finish(), events);
  if (ending == Ending::kTurnEnded && holds_calls()) {
    events.insert(events.end(), held_calls_.begin(), held_calls_.end());
  } else {
    release_reasoning(0, events);
  }
  answer_.finish(ending, events);
  return events;
}

bool ReplyParser::holds_calls() const {
  const auto is_undeclared = [&](const ReplyEvent& event) {
    return event.kind == Kind::kCall && !tools_->declares(event.text);
  };
  const std::size_t undecided = held_reasoning_.size() - std::min(reasoning_.held(), held_reasoning_.size());
  return !held_calls_.empty() && !reasoning_.in_call() && std::ranges::none_of(held_calls_, is_undeclared) &&
         held_reasoning_.find('<', undecided) == std::string::npos;
}

void ReplyParser::read(const std::vector<ReplyEvent>& parts, std::vector<ReplyEvent>& events) {
  for (const ReplyEvent& part : parts) {
    if (part.kind == Kind::kAnswer) {
      release_reasoning(0, events);
      for (const char byte : part.text) answer_.push(byte, events);
    } else if (calls_in_reasoning_) {
      for (const char byte : part.text) read_reasoning(byte, events);
    } else {
      append(events, Kind::kReasoning, part.text);
    }
  }
}

void ReplyParser::read_reasoning(char byte, std::vector<ReplyEvent>& events) {
  held_reasoning_ += byte;
  reasoning_.push(byte, held_calls_);
  if (!held_calls_.empty() && held_calls_.back().kind == Kind::kAnswer) {
    release_reasoning(reasoning_.held(), events);
  }
}

/// What was held back is reasoning after all, but for its last `keep` bytes.
void ReplyParser::release_reasoning(std::size_t keep, std::vector<ReplyEvent>& events) {
  const std::size_t size = held_reasoning_.size() - keep;
  append(events, Kind::kReasoning, std::string_view(held_reasoning_).substr(0, size));
  held_reasoning_.erase(0, size);
  held_calls_.clear();
}

}  // namespace varve::text
