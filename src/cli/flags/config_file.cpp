#include "cli/flags/config_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <format>
#include <utility>

#include "base/printable.h"
#include "cli/terminal/text_input.h"
#include "hub/words.h"
#include "platform/environment.h"
#include "platform/file_names.h"

namespace varve::cli {
namespace {

constexpr std::size_t kMaxConfigBytes = 1 << 20;
/// The parser recurses once for each dot of a key, and has no limit of its own for that.
constexpr std::ptrdiff_t kMaxLineDots = 1000;

int line_of(const toml::source_region& source) { return static_cast<int>(source.begin.line); }

using Member = std::pair<const toml::key*, const toml::node*>;

std::vector<Member> in_file_order(const toml::table& table) {
  std::vector<Member> members;
  for (const auto& [key, node] : table) members.emplace_back(&key, &node);
  std::ranges::stable_sort(members, {}, [](const Member& member) { return line_of(member.first->source()); });
  return members;
}

class ConfigReader {
 public:
  explicit ConfigReader(ConfigFile& file) : file_(&file) {}

  void read_top(const toml::table& top) {
    for (const auto [key, node] : in_file_order(top)) {
      const toml::table* const table = node->as_table();
      if (table == nullptr && !node->is_array_of_tables()) {
        add_entry(*key, *node, file_->common);
      } else if (table != nullptr && hub::lower_case(key->str()) == "models") {
        read_models(*table);
      } else {
        refuse(*key, "there is no section " + printable(key->str()),
               "put the server's flags before any section, and a model's under [models.NAME]");
      }
    }
  }

 private:
  void read_models(const toml::table& models) {
    for (const auto [key, node] : in_file_order(models)) {
      if (!node->is_table()) refuse(*key, "a flag belongs to no model", "put it under [models.NAME]");
      read_section(std::string(key->str()), *node->as_table());
    }
  }

  /// TOML takes the dot of a name such as qwen3.8 to open a further table, so those are joined again.
  void read_section(const std::string& name, const toml::table& table) {
    ConfigFile::Section section{.name = name};
    std::vector<Member> nested;
    for (const Member& member : in_file_order(table)) {
      if (member.second->is_table()) {
        nested.push_back(member);
      } else {
        add_entry(*member.first, *member.second, section.entries);
      }
    }
    if (nested.empty() || !section.entries.empty()) file_->sections.push_back(std::move(section));
    for (const auto [key, node] : nested)
      read_section(name + '.' + std::string(key->str()), *node->as_table());
  }

  void add_entry(const toml::key& key, const toml::node& node,
                 std::vector<ConfigFile::Entry>& entries) const {
    ConfigFile::Entry entry{.key = hub::lower_case(key.str()), .line = line_of(key.source())};
    std::ranges::replace(entry.key, '_', '-');
    entry.key.erase(0, entry.key.find_first_not_of('-'));
    if (const toml::array* const items = node.as_array()) {
      for (const toml::node& item : *items) entry.values.push_back(text_of(key, item));
    } else {
      entry.values.push_back(text_of(key, node));
    }
    entries.push_back(std::move(entry));
  }

  [[nodiscard]] std::string text_of(const toml::key& key, const toml::node& node) const {
    if (const auto* const text = node.as_string()) return text->get();
    if (const auto* const integer = node.as_integer()) return std::to_string(integer->get());
    if (const auto* const number = node.as_floating_point()) return std::format("{}", number->get());
    if (const auto* const truth = node.as_boolean()) return truth->get() ? "true" : "false";
    refuse(key, printable(key.str()) + " has a value of the wrong kind",
           "give a number, true, false, a string in quotes, or an array of those");
  }

  [[noreturn]] void refuse(const toml::key& key, const std::string& cause, const std::string& remedy) const {
    throw file_->error_at(line_of(key.source()), cause, remedy);
  }

  ConfigFile* file_;
};

void check_config_size(const ConfigFile& file, const std::string& text) {
  if (text.size() > kMaxConfigBytes)
    throw Error(input_name(file.path) + " is larger than 1 MiB", "give --config a TOML file of flags");
  int line = 1;
  std::ptrdiff_t dots = 0;
  for (const char byte : text) {
    line += byte == '\n' ? 1 : 0;
    dots = byte == '\n' ? 0 : dots + (byte == '.' ? 1 : 0);
    if (dots > kMaxLineDots)
      throw file.error_at(line, std::format("the line has over {} dots", kMaxLineDots), "break it up");
  }
}

}  // namespace

ConfigFile ConfigFile::read(const std::filesystem::path& path) {
  ConfigFile file{.path = path};
  const std::string text = read_lines(path);
  check_config_size(file, text);
  try {
    ConfigReader(file).read_top(toml::parse(text));
  } catch (const toml::parse_error& error) {
    throw file.error_at(line_of(error.source()), printable(error.description()),
                        "write TOML, with text and sizes in quotes, as in vram = \"12G\", and a path with "
                        "backslashes in single quotes");
  }
  return file;
}

Error ConfigFile::error_at(int line, const std::string& cause, const std::string& remedy) const {
  return {std::format("{}, line {}: {}", input_name(path), line, cause), remedy};
}

std::string ConfigFile::resolved(const std::string& given) const {
  return platform::below_home_folder(given).value_or(
      platform::resolve_in(path.parent_path(), given).string());
}

}  // namespace varve::cli
