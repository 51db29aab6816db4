#pragma once

#include <filesystem>
#include <string_view>

namespace varve::platform {

/// Returns whether the system takes `name`, which holds no separator, for an ordinary file in its folder. On
/// Windows it might name a drive, a device, a hidden stream of another file, or the folder above.
bool is_ordinary_file_name(std::string_view name);

/// Returns the path from the root, or an empty one if that fails. On Windows, GCC's std::filesystem::absolute
/// would turn a network path into a local one.
std::filesystem::path absolute_path(const std::filesystem::path& path);

/// Returns `folder / path`. On Windows, GCC's std::filesystem would put the folder's drive before a network
/// path.
std::filesystem::path resolve_in(const std::filesystem::path& folder, const std::filesystem::path& path);

}  // namespace varve::platform
