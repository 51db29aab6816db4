#include "platform/file_names.h"

namespace varve::platform {

bool is_ordinary_file_name(std::string_view name) { return !name.empty() && name != "." && name != ".."; }

std::filesystem::path absolute_path(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored);
}

std::filesystem::path resolve_in(const std::filesystem::path& folder, const std::filesystem::path& path) {
  return folder / path;
}

}  // namespace varve::platform
