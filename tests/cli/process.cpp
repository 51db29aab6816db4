#include "cli/process.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "support/fixtures.h"

namespace varve::test {
namespace {

constexpr int kPatienceSeconds = 60;

[[noreturn]] void become(std::string program, Words arguments) {
  std::vector<char*> pointers{program.data()};
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  std::signal(SIGINT, SIG_DFL);  // A test that runs in the background inherits "ignore".
  alarm(kPatienceSeconds);       // It survives the exec, so a hang becomes a failure.
  execv(program.c_str(), pointers.data());
  _exit(127);
}

int wait_for(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/// Under Wine, the root folder is the drive Z. In JSON, the backslashes are doubled.
std::string with_linux_paths(std::string text) {
  for (std::size_t at = text.find("Z:\\"); at != std::string::npos; at = text.find("Z:\\", at)) {
    const std::size_t length = text.find_first_of("\"\n", at) - at;
    std::string path = text.substr(at, length).substr(2);
    boost::replace_all(path, "\\\\", "/");
    boost::replace_all(path, "\\", "/");
    text.replace(at, length, path);
  }
  return text;
}

}  // namespace

Words lines_of(const std::string& text, const std::string& start) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(start)) lines.push_back(line);
  }
  return lines;
}

Outcome run_program(const std::string& program, const Words& arguments, std::string_view input) {
  const TemporaryFolder folder;
  const std::array streams{folder.write("in", input), folder.write("out", ""), folder.write("err", "")};
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot start a process");
  if (child == 0) {
    for (int stream = 0; stream < 3; ++stream)
      dup2(open(streams[stream].c_str(), O_RDWR | O_CLOEXEC), stream);
    std::filesystem::current_path(folder.path());
    become(program, arguments);
  }
  return {wait_for(child), read_file(streams[1]), read_file(streams[2])};
}

Outcome run_varve(const Words& arguments, std::string_view input) {
  const char* const other = std::getenv("VARVE_PROGRAM");
  if (other == nullptr) return run_program(VARVE_PROGRAM, arguments, input);
  const Outcome outcome = run_program(other, arguments, input);
  return {outcome.status, with_linux_paths(outcome.out), with_linux_paths(outcome.err)};
}

Terminal::Terminal(const Words& arguments) {
  winsize size{.ws_row = 40, .ws_col = 200};
  child_ = forkpty(&descriptor_, nullptr, nullptr, &size);
  if (child_ < 0) throw std::runtime_error("cannot open a pseudo-terminal");
  if (child_ > 0) return;
  setenv("TERM", "xterm", 1);
  setenv("HOME", home_.path().c_str(), 1);
  unsetenv("XDG_STATE_HOME");
  std::filesystem::current_path(home_.path());
  setenv("LC_ALL", "C", 1);
  become(VARVE_PROGRAM, arguments);
}

Terminal::~Terminal() {
  if (child_ > 0) {
    kill(child_, SIGKILL);
    wait_for(child_);
  }
  close(descriptor_);
}

void Terminal::type(std::string_view keys) const {
  if (write(descriptor_, keys.data(), keys.size()) != std::ssize(keys))
    throw std::runtime_error("cannot type");
}

void Terminal::type_at_prompt(std::string_view keys) {
  await("> ");
  type(keys);
}

bool Terminal::read_more() {
  std::array<char, 4096> piece{};
  const ssize_t count = read(descriptor_, piece.data(), piece.size());
  if (count > 0) unread_.append(piece.data(), count);
  return count > 0;
}

std::string Terminal::await(std::string_view text) {
  while (unread_.find(text) == std::string::npos) {
    if (!read_more())
      throw std::runtime_error("waited for \"" + std::string(text) + "\" but saw: " + unread_);
  }
  const std::size_t end = unread_.find(text) + text.size();
  return std::exchange(unread_, unread_.substr(end)).substr(0, end);
}

int Terminal::exit_status() {
  while (read_more()) {
  }
  return wait_for(std::exchange(child_, 0));
}

}  // namespace varve::test
