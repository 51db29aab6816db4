// Small helpers around the Windows API, for this folder alone.
#pragma once

#include <windows.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace varve::platform {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};

using Handle = std::unique_ptr<void, HandleCloser>;

/// In UTF-16 units, with the zero that ends it.
constexpr DWORD kLongestPath = 32768;

/// Returns the calling thread's last error. The common ones have the codes and the words that they have on
/// other systems.
std::error_code last_error();

/// Turns the result of a call that returns false on failure into an error code.
inline std::error_code error_of_call(BOOL result) {
  return result != FALSE ? std::error_code() : last_error();
}

/// Opens a file or a folder, and lets others read, write, rename and delete it meanwhile. Returns null on
/// failure.
Handle open_shared(const std::filesystem::path& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                   DWORD flags = 0, SECURITY_ATTRIBUTES* security = nullptr);

/// Converts a time of Windows, which counts tenths of microseconds since 1601.
constexpr std::int64_t nanoseconds_since_1970(std::int64_t time) {
  return (time - 116'444'736'000'000'000) * 100;
}

/// Returns null on Windows itself.
const char* wine_version();

/// These two replace what is not valid with U+FFFD.
std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

}  // namespace varve::platform
