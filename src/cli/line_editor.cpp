#include "cli/line_editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <iostream>
#include <string_view>

#include "cli/interrupt.h"

namespace varve::cli {
namespace {

constexpr int kHistoryLines = 1000;

/// In any other locale, libedit drops every character beyond ASCII.
void use_utf8_locale() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

const char* first_prompt(EditLine* /*editor*/) { return "> "; }
const char* further_prompt(EditLine* /*editor*/) { return "  "; }

bool more_is_waiting() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, 0) > 0;
}

}  // namespace

struct LineEditor::State {
  std::unique_ptr<History, void (*)(History*)> lines{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor{el_init("varve", stdin, stdout, stderr), el_end};
  HistEvent event{};
};

LineEditor::LineEditor() {
  use_utf8_locale();
  state_ = std::make_unique<State>();
  EditLine* const editor = state_->editor.get();
  history(state_->lines.get(), &state_->event, H_SETSIZE, kHistoryLines);
  el_set(editor, EL_HIST, history, state_->lines.get());
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_message() {
  const InterruptScope scope;
  std::string message;
  while (true) {
    el_set(state_->editor.get(), EL_PROMPT, message.empty() ? first_prompt : further_prompt);
    int length = 0;
    const char* const line = el_gets(state_->editor.get(), &length);
    if (line == nullptr) {
      std::cout << '\n';
      return InterruptScope::interrupted() ? std::optional<std::string>("") : std::nullopt;
    }
    message += line;
    if (message.ends_with("\\\n")) {
      message.erase(message.size() - 2, 1);
    } else if (!more_is_waiting()) {
      break;
    }
  }
  if (message.ends_with('\n')) message.pop_back();
  if (!message.empty()) history(state_->lines.get(), &state_->event, H_ENTER, message.c_str());
  return message;
}

}  // namespace varve::cli
