#include "platform/file_names.h"

#include <algorithm>
#include <array>
#include <cwctype>

#include "platform/windows/win32.h"

namespace varve::platform {
namespace {

/// Windows 10 takes these for devices in every folder, and with any extension.
bool names_device(std::wstring name) {
  name = name.substr(0, name.find(L'.'));
  name.erase(name.find_last_not_of(L' ') + 1);
  std::ranges::transform(name, name.begin(), [](wchar_t letter) { return std::towupper(letter); });
  if (name.size() == 4 && (name.starts_with(L"COM") || name.starts_with(L"LPT")))
    return std::wstring_view(L"0123456789\u00B9\u00B2\u00B3").find(name.back()) != std::wstring_view::npos;
  return std::ranges::count(std::array{L"AUX", L"CON", L"CONIN$", L"CONOUT$", L"NUL", L"PRN"}, name) > 0;
}

}  // namespace

bool is_ordinary_file_name(std::string_view name) {
  const std::wstring wide = to_utf16(name);
  // Windows drops the dots and spaces at the end of a name.
  return !name.empty() && !name.ends_with('.') && !name.ends_with(' ') &&
         name.find_first_of(R"(<>:"|?*)") == std::string_view::npos && to_utf8(wide) == name &&
         !names_device(wide);
}

std::filesystem::path absolute_path(const std::filesystem::path& path) {
  std::wstring whole(GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  whole.resize(GetFullPathNameW(path.c_str(), whole.size(), whole.data(), nullptr));
  return whole;
}

std::filesystem::path resolve_in(const std::filesystem::path& folder, const std::filesystem::path& path) {
  return path.native().starts_with(LR"(\\)") ? path : folder / path;
}

}  // namespace varve::platform
