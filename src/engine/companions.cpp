#include "engine/companions.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <functional>

namespace varve::engine {
namespace {

std::string lower_name(const std::filesystem::path& path) {
  return boost::to_lower_copy(path.filename().native());
}

}  // namespace

std::vector<Companion> companions_of(const std::filesystem::path& model, std::string_view word) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::absolute(model, error).parent_path();
  const std::string own = lower_name(model);
  std::vector<Companion> found;
  for (const auto& place : {folder, folder / "MTP", folder.parent_path(), folder.parent_path() / "MTP"}) {
    const auto first = std::ssize(found);
    for (std::filesystem::directory_iterator entry(place, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = lower_name(entry->path());
      if (!name.starts_with(word) || !name.ends_with(".gguf")) continue;
      const std::string rest = name.substr(word.size() + 1);
      found.push_back({entry->path(), static_cast<int>(std::ranges::mismatch(own, rest).in1 - own.begin())});
    }
    std::ranges::sort(found.begin() + first, found.end(), {}, &Companion::path);
  }
  std::ranges::stable_sort(found, std::greater(), &Companion::likeness);
  return found;
}

}  // namespace varve::engine
