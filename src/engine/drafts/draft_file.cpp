#include "engine/drafts/draft_file.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <functional>

#include "model/weights.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

/// A file that is named less like the model than this is no news if it does not suit.
constexpr int kLeastLikeness = 4;

model::DraftBlock checked_block(const gguf::ModelFile& file, model::Geometry geometry,
                                std::shared_ptr<const gguf::ModelFile> own_file) {
  model::DraftBlock block = model::read_draft_block(own_file ? *own_file : file, geometry);
  block.file = std::move(own_file);
  geometry.draft = block;
  const model::Weights checked(file, geometry);
  return block;
}

model::DraftBlock open_block(const gguf::ModelFile& file, const model::Geometry& geometry,
                             const std::filesystem::path& path) {
  return checked_block(file, geometry, std::make_shared<const gguf::ModelFile>(gguf::ModelFile::open(path)));
}

std::string lower_name(const std::filesystem::path& path) {
  return boost::to_lower_copy(path.filename().native());
}

/// How many letters the name after `mtp-` shares with the model's.
std::ptrdiff_t likeness(const std::filesystem::path& path, const std::filesystem::path& model) {
  const std::string own = lower_name(model);
  const std::string name = lower_name(path).substr(std::size("mtp"));
  return std::ranges::mismatch(own, name).in1 - own.begin();
}

/// Publishers keep them beside the model, or one folder up, or in a folder `MTP` in either place. Another
/// model's may lie there too, so those named most like this one come first.
std::vector<std::filesystem::path> files_near(const std::filesystem::path& model) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::absolute(model, error).parent_path();
  std::vector<std::filesystem::path> paths;
  for (const auto& place : {folder, folder / "MTP", folder.parent_path(), folder.parent_path() / "MTP"}) {
    const auto first = std::ssize(paths);
    for (std::filesystem::directory_iterator entry(place, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = lower_name(entry->path());
      if (name.starts_with("mtp") && name.ends_with(".gguf")) paths.push_back(entry->path());
    }
    std::sort(paths.begin() + first, paths.end());
  }
  std::ranges::stable_sort(paths, std::greater(), [&](const auto& path) { return likeness(path, model); });
  return paths;
}

}  // namespace

std::optional<model::DraftBlock> choose_draft_block(const gguf::ModelFile& file,
                                                    const model::Geometry& geometry, const Settings& settings,
                                                    std::vector<std::string>& notes) {
  if (settings.mtp && !settings.mtp->empty()) {
    const model::DraftBlock block = open_block(file, geometry, *settings.mtp);
    return settings.spec == 1 ? std::nullopt : std::optional(block);
  }
  if (settings.mtp || settings.spec == 1) return std::nullopt;

  std::vector<std::filesystem::path> paths = files_near(file.path());
  if (!settings.mtp_elsewhere.empty()) paths.push_back(settings.mtp_elsewhere);
  if (geometry.draft_layers > 0) paths.emplace(paths.begin());
  std::vector<std::string> problems;
  for (const std::filesystem::path& path : paths) {
    try {
      return path.empty() ? checked_block(file, geometry, nullptr) : open_block(file, geometry, path);
    } catch (const Error& error) {
      if (path.empty() || likeness(path, file.path()) >= kLeastLikeness) problems.push_back(error.cause());
    }
  }
  if (!problems.empty())
    notes.push_back("drafts come from the chat alone, with no MTP block: " + problems.front());
  return std::nullopt;
}

}  // namespace varve::engine
