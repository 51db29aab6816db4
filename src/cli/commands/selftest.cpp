#include "diagnostics/selftest.h"

#include <boost/scope/scope_exit.hpp>
#include <iostream>
#include <sstream>
#include <utility>

#include "base/function_ref.h"
#include "cli/commands/commands.h"
#include "cli/terminal/terminal.h"
#include "platform/environment.h"
#include "server/http/private_paths.h"

namespace varve::cli {
namespace {

/// Prints one part of a report, without folders. An error is a finding
/// too, so it goes into the report. Returns whether the part succeeded.
bool print_part(const server::PrivatePaths& paths, FunctionRef<int()> command) {
  std::stringstream output;
  int status = kExitFailure;
  try {
    const boost::scope::scope_exit restore(
        [before = std::cout.rdbuf(output.rdbuf())] { std::cout.rdbuf(before); });
    status = command();
  } catch (const Error& error) {
    output << "error: " << without_escapes(error.what()) << '\n';
  }
  bool is_after_gap = false;
  for (std::string line; std::getline(output, line);) {
    if (line.empty() && is_after_gap) continue;
    is_after_gap = line.empty();
    std::cout << paths.hidden_in(line) << '\n';
  }
  std::cout << std::flush;
  return status == 0;
}

int check_kernels(const Arguments& arguments) {
  return diagnostics::run_selftest(arguments.settings, std::cout, !arguments.selftest.report) ? 0
                                                                                              : kExitFailure;
}

int print_bug_report(Arguments arguments) {
  const Settings& settings = arguments.settings;
  const server::PrivatePaths paths({arguments.model, arguments.mmproj.value_or(""), settings.mtp.value_or(""),
                                    settings.mtp_elsewhere, settings.cache_folder, settings.ranking_folder,
                                    platform::home_folder().value_or("")});
  arguments.bench.tests = {.prompts = {128}, .decodes = {32}};
  bool succeeded = true;
  // The fence makes one block of it in Markdown.
  const char* separator = "```\n";
  for (const auto command : {check_kernels, plan, bench}) {
    std::cout << std::exchange(separator, "\n") << std::flush;
    succeeded = print_part(paths, [&] { return command(arguments); }) && succeeded;
  }
  std::cout << "```\n";
  return succeeded ? 0 : kExitFailure;
}

}  // namespace

int selftest(const Arguments& arguments) {
  return arguments.selftest.report ? print_bug_report(arguments) : check_kernels(arguments);
}

}  // namespace varve::cli
