#include "text/call_parser.h"

#include "text/call_syntax.h"

namespace varve::text {
namespace {

using Kind = ReplyEvent::Kind;

constexpr std::size_t kMaxBlanksBetweenTags = 32;

bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

}  // namespace

/// Tries patterns at the start of the pending text. If a pattern runs into the end of that text, the scanner
/// is `starved`: all later patterns fail, and nothing may be decided until more has come.
class CallParser::Scanner {
 public:
  Scanner(std::string_view text, std::optional<Ending> ending) : text_(text), ending_(ending) {}

  [[nodiscard]] bool starved() const { return starved_; }
  [[nodiscard]] std::string_view taken() const { return text_.substr(0, at_); }

  /// Keeps what `pattern` takes, if it matches.
  template <class Pattern>
  bool takes(const Pattern& pattern) {
    const std::size_t start = at_;
    if (pattern() && !starved_) return true;
    at_ = start;
    return false;
  }

  /// Matches without taking.
  template <class Pattern>
  bool sees(const Pattern& pattern) {
    const std::size_t start = at_;
    const bool matched = takes(pattern);
    at_ = start;
    return matched;
  }

  bool word(std::string_view word) {
    const std::string_view next = text_.substr(at_, word.size());
    if (starved_ || !word.starts_with(next)) return false;
    if (next.size() < word.size()) return starve();
    at_ += word.size();
    return true;
  }

  bool tag(std::string_view tag) {
    return takes([&] { return blanks() && word(tag); });
  }

  /// A tag such as `<function=NAME>`, from its `start`.
  bool named_tag(std::string_view start, std::string_view& name) {
    return takes([&] {
      if (!tag(start)) return false;
      const std::string_view rest = text_.substr(at_, kMaxNameBytes + 1);
      const std::size_t end = rest.find_first_of("<>\n");
      if (end == std::string_view::npos) return rest.size() <= kMaxNameBytes && starve();
      name = rest.substr(0, end);
      at_ += end;
      return end > 0 && word(">");
    });
  }

  bool end_of_turn() {
    return takes(
        [&] { return blanks() && at_ == text_.size() && (ending_ == Ending::kTurnEnded || starve()); });
  }

  /// Takes one byte, unless starved.
  std::string_view byte() { return starved_ ? std::string_view() : text_.substr(at_++, 1); }

 private:
  bool blanks() {
    const std::size_t limit = std::min(at_ + kMaxBlanksBetweenTags, text_.size());
    while (at_ < limit && is_blank(text_[at_])) ++at_;
    return true;
  }

  bool starve() {
    starved_ = starved_ || !ending_;
    return false;
  }

  std::string_view text_;
  std::optional<Ending> ending_;
  std::size_t at_ = 0;
  bool starved_ = false;
};

void CallParser::push(char byte, std::vector<ReplyEvent>& events) {
  pending_ += byte;
  advance(std::nullopt, events);
}

void CallParser::finish(Ending ending, std::vector<ReplyEvent>& events) {
  advance(ending, events);
  if (ending == Ending::kTurnEnded && in_call()) end_call(events);
  if (!after_call_) append(events, Kind::kAnswer, blanks_);
  blanks_.clear();
}

void CallParser::advance(std::optional<Ending> ending, std::vector<ReplyEvent>& events) {
  while (!pending_.empty()) {
    Scanner scanner(pending_, ending);
    if (state_ == State::kText) {
      read_text(scanner, events);
    } else if (state_ == State::kParameters) {
      read_parameters(scanner, events);
    } else {
      read_value(scanner, events);
    }
    if (scanner.starved()) return;
    pending_.erase(0, scanner.taken().size());
  }
}

void CallParser::read_text(Scanner& scanner, std::vector<ReplyEvent>& events) {
  std::string_view name;
  if (scanner.takes([&] { return scanner.word(kCallOpen) && scanner.named_tag(kFunctionOpen, name); })) {
    events.push_back({.kind = Kind::kCall, .text = std::string(name)});
    append(events, Kind::kArguments, "{");
    tool_ = name;
    keys_.clear();
    blanks_.clear();
    after_call_ = true;
    state_ = State::kParameters;
  } else if (const std::string_view byte = scanner.byte(); !byte.empty()) {
    blanks_ += byte;
    if (is_blank(byte.front())) return;
    append(events, Kind::kAnswer, blanks_);
    blanks_.clear();
    after_call_ = false;
  }
}

void CallParser::read_parameters(Scanner& scanner, std::vector<ReplyEvent>& events) {
  std::string_view key;
  if (scanner.named_tag(kParameterOpen, key)) {
    on_own_lines_ = scanner.word("\n");
    if (scanner.starved()) return;
    std::string json = keys_.empty() ? "" : ",";
    keys_.emplace(key);
    argument_.emplace(key, tools_->types(tool_, key), json);
    append(events, Kind::kArguments, json);
    open_examples_ = 0;
    state_ = State::kValue;
    return;
  }
  const bool function_closed = scanner.tag(kFunctionClose);
  const bool closed =
      scanner.tag(kCallClose) || function_closed || scanner.sees([&] { return scanner.tag(kCallOpen); });
  if (scanner.starved()) return;
  if (closed) {
    end_call(events);
  } else {
    scanner.byte();  // What stands between parameters belongs to none of them.
  }
}

void CallParser::read_value(Scanner& scanner, std::vector<ReplyEvent>& events) {
  std::string json;
  if (takes_value_end(scanner)) {
    argument_->finish(json);
    state_ = State::kParameters;
  } else {
    if (scanner.word(kExampleOpen)) {
      ++open_examples_;
    } else if (open_examples_ > 0 && scanner.word(kCallClose)) {
      --open_examples_;
    } else {
      scanner.byte();
    }
    for (const char byte : scanner.taken()) argument_->push(byte, json);
  }
  append(events, Kind::kArguments, json);
}

bool CallParser::takes_value_end(Scanner& scanner) const {
  const auto ends_turn = [&] {
    scanner.tag(kFunctionClose);
    scanner.tag(kCallClose);
    return scanner.end_of_turn();
  };
  const auto ends_call = [&] {
    const bool function_closed = scanner.tag(kFunctionClose);
    const bool call_closed = scanner.tag(kCallClose);
    return (function_closed && call_closed) || ((function_closed || call_closed) && scanner.tag(kCallOpen));
  };
  std::string_view key;
  const auto next_parameter = [&] { return scanner.named_tag(kParameterOpen, key); };

  const auto next_is = [&](std::string_view word) {
    return scanner.sees([&] { return scanner.word(word); });
  };
  // Without a closing tag, only a parameter that is still to come can be told from text.
  const auto awaited_parameter = [&] {
    return next_parameter() && tools_->declares(tool_, key) && !keys_.contains(key);
  };
  const auto another_tag = [&] {
    return next_parameter() || scanner.tag(kCallClose) || scanner.tag(kCallOpen);
  };

  return scanner.takes([&] {
    const bool at_line_start = scanner.word("\n");
    const bool closed = scanner.word(kParameterClose);
    if (!closed && (!at_line_start || next_is("\n"))) return false;
    const bool in_place = closed ? at_line_start || !on_own_lines_ || next_is("\n") : next_is("<");
    if (in_place && open_examples_ == 0) {
      if (closed ? scanner.sees(another_tag) : scanner.sees(awaited_parameter)) return true;
      if (scanner.sees(ends_call)) return true;
    }
    // So an example that is never closed does not swallow the end of the call.
    return scanner.sees(ends_turn);
  });
}

void CallParser::end_call(std::vector<ReplyEvent>& events) {
  std::string json;
  if (state_ == State::kValue) argument_->finish(json);
  append(events, Kind::kArguments, json + '}');
  events.push_back({.kind = Kind::kCallEnd});
  state_ = State::kText;
}

}  // namespace varve::text
