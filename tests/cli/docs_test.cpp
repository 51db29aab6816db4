// Holds docs/cli.md to the program's own help, and docs/api.md to the examples that are compiled.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "cli/process.h"
#include "support/fixtures.h"

namespace varve::test {
namespace {

using Flags = std::set<std::string>;

std::string source_file(const std::string& path) { return read_file(VARVE_SOURCE_DIR "/" + path); }

/// Adds the words at the start of the text that are flags, such as both in "-n, --max-tokens N".
void add_leading_flags(Flags& flags, std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '`' || c == ','; }, ' ');
  std::istringstream stream(text);
  for (std::string word; stream >> word && word.starts_with('-');) flags.insert(word);
}

/// In the help, a flag's line is indented by 2 to 10 spaces, and the further lines of its text by more.
Flags flags_in_help(const std::string& command) {
  Flags flags;
  for (const std::string& line : lines_of(run_varve({command, "--help"}).out)) {
    if (line.find_first_not_of(' ') <= 10) add_leading_flags(flags, line);
  }
  return flags;
}

Words commands_in_help() {
  const std::string help = run_varve({"--help"}).out;
  Words commands;
  for (const std::string& line : lines_of(help.substr(help.find("SUBCOMMANDS:")))) {
    if (line.find_first_not_of(' ') == 2) commands.push_back(line.substr(2, line.find(' ', 2) - 2));
  }
  return commands;
}

/// Returns the flags that start a table's row, for each second-level heading of the page.
std::map<std::string, Flags> flags_by_section(const std::string& page) {
  std::map<std::string, Flags> sections;
  Flags* section = &sections[""];
  for (const std::string& line : lines_of(page)) {
    if (line.starts_with("## ")) section = &sections[line.substr(3)];
    if (line.starts_with("| `-")) add_leading_flags(*section, line.substr(1));
  }
  return sections;
}

TEST(Docs, TheCliPageHasExactlyTheFlagsOfEachCommand) {
  const std::map<std::string, Flags> sections = flags_by_section(source_file("docs/cli.md"));
  const Words commands = commands_in_help();
  ASSERT_THAT(commands, testing::IsSupersetOf({"chat", "selftest"}));
  for (const std::string& command : commands) {
    ASSERT_TRUE(sections.contains(command)) << "there is no section on " << command;
    const Flags in_help = flags_in_help(command);
    Flags documented = sections.at(command);
    documented.insert({"-h", "--help"});
    if (in_help.contains("--context")) documented.merge(Flags(sections.at("Engine flags")));
    EXPECT_THAT(documented, testing::ContainerEq(in_help)) << command;
  }
}

std::string without_indents(const std::string& text) {
  std::string result;
  for (const std::string& line : lines_of(text))
    result += line.substr(std::min(line.find_first_not_of(' '), line.size())) + '\n';
  return result;
}

TEST(Docs, TheApiPageQuotesOnlyTheExamples) {
  const std::string examples =
      without_indents(source_file("examples/ask.cpp") + source_file("examples/tour.cpp"));
  const std::string page = source_file("docs/api.md");
  constexpr std::string_view kStart = "```cpp\n";
  ASSERT_THAT(page, testing::HasSubstr(kStart));
  for (std::size_t at = page.find(kStart); at != std::string::npos; at = page.find(kStart, at)) {
    at += kStart.size();
    const std::string code = without_indents(page.substr(at, page.find("```", at) - at));
    EXPECT_NE(examples.find(code), std::string::npos) << code;
  }
}

}  // namespace
}  // namespace varve::test
