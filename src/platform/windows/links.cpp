#include "platform/links.h"

#include "platform/file_names.h"
#include "platform/windows/win32.h"

namespace varve::platform {

bool has_symbolic_links_for_all() { return false; }

bool is_link(const std::filesystem::path& path) {
  const Handle file = open_shared(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  FILE_ATTRIBUTE_TAG_INFO found{};
  // Other reparse points, such as the files that OneDrive keeps, stand for no other name.
  return file &&
         GetFileInformationByHandleEx(file.get(), FileAttributeTagInfo, &found, sizeof found) != FALSE &&
         (found.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(found.ReparseTag) != 0;
}

std::filesystem::path link_target(const std::filesystem::path& link) { return without_links(link); }

std::filesystem::path without_links(const std::filesystem::path& path) {
  std::filesystem::path whole = absolute_path(path);
  const Handle file = open_shared(whole, FILE_READ_ATTRIBUTES);
  if (!file) return whole.has_relative_path() ? without_links(whole.parent_path()) / whole.filename() : whole;

  std::wstring name(kLongestPath, L'\0');
  name.resize(GetFinalPathNameByHandleW(file.get(), name.data(), kLongestPath, VOLUME_NAME_DOS));
  // The name comes as \\?\C:\... or \\?\UNC\server\..., and std::filesystem knows neither form.
  if (name.starts_with(LR"(\\?\UNC\)")) return L"\\" + name.substr(7);
  // Some file systems, such as those of RAM disks, give no name.
  return name.starts_with(LR"(\\?\)") ? name.substr(4) : whole.native();
}

}  // namespace varve::platform
