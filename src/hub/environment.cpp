#include "hub/environment.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>

#include "base/printable.h"
#include "hub/words.h"
#include "varve/error.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;

/// A quoted `~`, or one in a service's settings, has met no shell.
std::optional<fs::path> path_variable(const char* name) {
  const std::optional<std::string> text = variable(name);
  if (!text) return std::nullopt;
  const std::optional<std::string> home = variable("HOME");
  if (home && (*text == "~" || text->starts_with("~/"))) return *home + text->substr(1);
  return fs::absolute(*text);
}

std::optional<fs::path> hub_home() {
  if (auto home = path_variable("HF_HOME")) return home;
  if (const auto caches = path_variable("XDG_CACHE_HOME")) return *caches / "huggingface";
  if (const auto home = path_variable("HOME")) return *home / ".cache/huggingface";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* const text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  return text;
}

fs::path cache_folder() {
  if (const auto folder = path_variable("HF_HUB_CACHE")) return *folder;
  if (const auto folder = path_variable("HUGGINGFACE_HUB_CACHE")) return *folder;
  if (const auto home = hub_home()) return *home / "hub";
  throw Error("there is no folder for downloaded models, since HOME is not set", "set HF_HOME to a folder");
}

std::string hub_endpoint() {
  std::string endpoint(trimmed(variable("HF_ENDPOINT").value_or("https://huggingface.co")));
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string folded = lower_case(endpoint);
  if (!folded.starts_with("https://") && !folded.starts_with("http://")) {
    throw Error("HF_ENDPOINT is not a web address: " + printable(endpoint, 100),
                "begin it with https:// or http://, or unset it");
  }
  return endpoint;
}

std::string hub_token() {
  std::string text = variable("HF_TOKEN").value_or("");
  std::optional<fs::path> file = path_variable("HF_TOKEN_PATH");
  if (const auto home = hub_home(); !file && home) file = *home / "token";
  if (text.empty() && file) {
    std::ifstream stream(*file);
    std::getline(stream, text);
  }
  const std::string_view token = trimmed(text);
  if (!std::ranges::all_of(token, [](unsigned char letter) { return std::isgraph(letter) != 0; })) {
    throw Error("the Hugging Face token holds a space or a character that no token has",
                "set HF_TOKEN to the token alone");
  }
  return std::string(token);
}

bool is_offline() {
  const std::string text = lower_case(variable("HF_HUB_OFFLINE").value_or(""));
  return text == "1" || text == "on" || text == "yes" || text == "true";
}

}  // namespace varve::hub
