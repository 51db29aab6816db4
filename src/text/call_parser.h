#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/argument_writer.h"
#include "text/reply_event.h"
#include "text/tool_set.h"

namespace varve::text {

/// Finds the tool calls in a text, a byte at a time, and gives the rest as kAnswer. A call is written so:
///
///     <tool_call>
///     <function=NAME>
///     <parameter=KEY>
///     VALUE
///     </parameter>
///     </function>
///     </tool_call>
///
/// Values are not escaped, so a closing tag counts only if the right thing follows it, and not inside an
/// example of a call. Any closing tag may be missing. White space before a call and at the end after one is
/// dropped.
class CallParser {
 public:
  /// The tools outlive it.
  explicit CallParser(const ToolSet& tools) : tools_(&tools) {}

  void push(char byte, std::vector<ReplyEvent>& events);
  void finish(Ending ending, std::vector<ReplyEvent>& events);

  /// How many of the last bytes may yet turn out to be a tag, or the white space before one.
  [[nodiscard]] std::size_t held() const { return blanks_.size() + pending_.size(); }
  [[nodiscard]] bool in_call() const { return state_ != State::kText; }

 private:
  enum class State : std::uint8_t { kText, kParameters, kValue };
  class Scanner;

  void advance(std::optional<Ending> ending, std::vector<ReplyEvent>& events);
  void read_text(Scanner& scanner, std::vector<ReplyEvent>& events);
  void read_parameters(Scanner& scanner, std::vector<ReplyEvent>& events);
  void read_value(Scanner& scanner, std::vector<ReplyEvent>& events);
  bool takes_value_end(Scanner& scanner) const;
  void end_call(std::vector<ReplyEvent>& events);

  const ToolSet* tools_;
  State state_ = State::kText;
  std::string blanks_;
  std::string pending_;  ///< Never longer than a few tags, so reading it again for each byte stays linear.
  bool after_call_ = false;

  std::string tool_;
  std::set<std::string, std::less<>> keys_;
  std::optional<ArgumentWriter> argument_;
  bool on_own_lines_ = false;  ///< The value began on a line of its own, as it should.
  int open_examples_ = 0;
};

}  // namespace varve::text
