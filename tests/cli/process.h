// Runs the real program, as a script or a person would.
#pragma once

#include <sys/types.h>

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "support/fixtures.h"

namespace varve::test {

using Words = std::vector<std::string>;

/// Returns the lines that begin with `start`.
Words lines_of(const std::string& text, const std::string& start = "");

struct Outcome {
  int status = 0;  ///< The exit status as a shell gives it, which is 128 + N after signal N.
  std::string out;
  std::string err;
};

inline void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "status " << outcome.status << "\nout: " << outcome.out << "\nerr: " << outcome.err;
}

/// Runs a program in an empty working folder, with `input` on standard input.
Outcome run_program(const std::string& program, const Words& arguments, std::string_view input = "");

/// Runs the program of this build, or the one that the environment variable VARVE_PROGRAM names.
Outcome run_varve(const Words& arguments, std::string_view input = "");

/// The program on a pseudo-terminal, with a home folder of its own that is also its working folder.
class Terminal {
 public:
  explicit Terminal(const Words& arguments);
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  void type(std::string_view keys) const;
  /// Waits for the next prompt, and then types.
  void type_at_prompt(std::string_view keys);
  /// Returns what was shown since the last call, up to and with `text`. Throws if the program ends or hangs
  /// first.
  std::string await(std::string_view text);
  int exit_status();

  [[nodiscard]] const TemporaryFolder& home() const { return home_; }

 private:
  bool read_more();

  TemporaryFolder home_;
  int descriptor_ = -1;
  pid_t child_ = 0;
  std::string unread_;
};

}  // namespace varve::test
