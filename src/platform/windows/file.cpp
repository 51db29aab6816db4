#include "platform/file.h"

#include <algorithm>
#include <atomic>
#include <string>

#include "platform/links.h"
#include "platform/windows/owner_only.h"
#include "platform/windows/win32.h"
// This needs windows.h first.
#include <winioctl.h>

namespace varve::platform {
namespace {

/// One call moves fewer than 4 GiB.
constexpr std::size_t kMostBytesAtOnce = 1 << 30;

HANDLE as_handle(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

OVERLAPPED at_offset(std::int64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

FileStatus status_of(HANDLE file, std::error_code& error) {
  error.clear();
  if (GetFileType(file) != FILE_TYPE_DISK) return {};
  FILE_BASIC_INFO basic{};
  FILE_STANDARD_INFO standard{};
  error = error_of_call(GetFileInformationByHandleEx(file, FileBasicInfo, &basic, sizeof basic));
  if (!error)
    error = error_of_call(GetFileInformationByHandleEx(file, FileStandardInfo, &standard, sizeof standard));
  if (error) return {};
  return {.is_regular = standard.Directory == FALSE,
          .names = static_cast<int>(standard.NumberOfLinks),
          .bytes = standard.EndOfFile.QuadPart,
          .bytes_on_disk = standard.AllocationSize.QuadPart,
          .modified_at = nanoseconds_since_1970(basic.LastWriteTime.QuadPart)};
}

bool are_one_file(HANDLE first, HANDLE second) {
  BY_HANDLE_FILE_INFORMATION one{};
  BY_HANDLE_FILE_INFORMATION other{};
  return GetFileInformationByHandle(first, &one) != FALSE &&
         GetFileInformationByHandle(second, &other) != FALSE &&
         one.dwVolumeSerialNumber == other.dwVolumeSerialNumber &&
         one.nFileIndexHigh == other.nFileIndexHigh && one.nFileIndexLow == other.nFileIndexLow;
}

std::error_code write_at(HANDLE file, std::int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    OVERLAPPED place = at_offset(offset);
    DWORD count = 0;
    if (WriteFile(file, bytes.data(), std::min(bytes.size(), kMostBytesAtOnce), &count, &place) == FALSE)
      return last_error();
    offset += count;
    bytes = bytes.subspan(count);
  }
  return {};
}

/// Hugging Face's clients lock the first byte of a lock file on Windows.
std::error_code lock_first_byte(HANDLE file, DWORD flags) {
  OVERLAPPED place{};
  return error_of_call(LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK | flags, 0, 1, 0, &place));
}

/// A file that is open cannot be replaced. Readers and virus scanners soon close theirs, so this waits a
/// while.
std::error_code rename_over(const std::filesystem::path& from, const std::filesystem::path& to) {
  constexpr ULONGLONG kPatienceMilliseconds = 2000;
  const ULONGLONG start = GetTickCount64();
  while (MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING) == FALSE) {
    const bool may_be_open =
        GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_SHARING_VIOLATION;
    const std::error_code error = last_error();
    std::error_code ignored;
    if (!may_be_open || std::filesystem::is_directory(to, ignored) ||
        GetTickCount64() - start > kPatienceMilliseconds)
      return error;
    Sleep(5);
  }
  return {};
}

}  // namespace

FileStatus file_status(const std::filesystem::path& path, std::error_code& error) {
  const Handle file = open_shared(path, FILE_READ_ATTRIBUTES);
  if (file) return status_of(file.get(), error);
  error = last_error();
  return {};
}

File::File(const std::filesystem::path& path, Mode mode, std::error_code& error) {
  error.clear();
  if (mode == Mode::kUpdate && is_link(path)) {
    error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
    return;
  }
  // Windows lets several threads read through one handle at once only if it is overlapped.
  Handle file = mode == Mode::kRead ? open_shared(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED)
                                    : open_shared(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS,
                                                  FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) {
    error = last_error();
    return;
  }
  // A write far into a file that is not sparse waits until all that lies before it has been filled with
  // zeros.
  if (DWORD ignored = 0; mode == Mode::kUpdate)
    DeviceIoControl(file.get(), FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &ignored, nullptr);
  handle_ = reinterpret_cast<std::intptr_t>(file.release());
}

File::~File() {
  if (handle_ != -1) CloseHandle(as_handle(handle_));
}

File File::reopen(std::error_code& error) const {
  HANDLE handle = ReOpenFile(as_handle(handle_), GENERIC_READ,
                             FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, FILE_FLAG_OVERLAPPED);
  if (handle == INVALID_HANDLE_VALUE) {
    error = last_error();
    return {};
  }
  File file;
  file.handle_ = reinterpret_cast<std::intptr_t>(handle);
  error.clear();
  // Wine goes by the name, which another file may have taken.
  if (are_one_file(as_handle(handle_), handle)) return file;
  error = std::make_error_code(std::errc::no_such_file_or_directory);
  return {};
}

FileStatus File::status(std::error_code& error) const { return status_of(as_handle(handle_), error); }

std::error_code File::read(std::int64_t offset, std::span<std::byte> bytes) const {
  const Handle done(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  if (!done) return last_error();
  while (!bytes.empty()) {
    OVERLAPPED place = at_offset(offset);
    place.hEvent = done.get();
    DWORD count = 0;
    BOOL has_read =
        ReadFile(as_handle(handle_), bytes.data(), std::min(bytes.size(), kMostBytesAtOnce), nullptr, &place);
    if (has_read != FALSE || GetLastError() == ERROR_IO_PENDING)
      has_read = GetOverlappedResult(as_handle(handle_), &place, &count, TRUE);
    if (has_read == FALSE && GetLastError() != ERROR_HANDLE_EOF) return last_error();
    if (count == 0) return std::make_error_code(kEndOfFile);
    offset += count;
    bytes = bytes.subspan(count);
  }
  return {};
}

std::error_code File::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  return write_at(as_handle(handle_), offset, bytes);
}

std::error_code File::resize(std::int64_t bytes) const {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = bytes;
  return error_of_call(SetFileInformationByHandle(as_handle(handle_), FileEndOfFileInfo, &end, sizeof end));
}

std::error_code File::sync() const { return error_of_call(FlushFileBuffers(as_handle(handle_))); }

std::error_code File::lock() const { return lock_first_byte(as_handle(handle_), 0); }

std::error_code File::try_lock() const {
  return lock_first_byte(as_handle(handle_), LOCKFILE_FAIL_IMMEDIATELY);
}

// Windows has no such request. It counts cached pages that no process has touched lately as available.
void File::drop_from_cache(std::int64_t /*offset*/, std::int64_t /*bytes*/) const {}

std::error_code replace_file(const std::filesystem::path& path,
                             std::initializer_list<std::span<const std::byte>> parts, Readers readers) {
  const SecurityDescriptor descriptor = readers == Readers::kOwnerOnly ? owner_only_descriptor() : nullptr;
  if (readers == Readers::kOwnerOnly && !descriptor) return last_error();
  SECURITY_ATTRIBUTES security{.nLength = sizeof security, .lpSecurityDescriptor = descriptor.get()};
  std::filesystem::path temporary;
  Handle file;
  // A process that was killed may have had the same id.
  do {
    temporary = temporary_path_beside(path);
    file = open_shared(temporary, GENERIC_WRITE, CREATE_NEW, 0, &security);
  } while (!file && GetLastError() == ERROR_FILE_EXISTS);
  if (!file) return last_error();

  std::error_code error;
  std::int64_t offset = 0;
  for (const std::span<const std::byte> part : parts) {
    if (!error) error = write_at(file.get(), offset, part);
    offset += std::ssize(part);
  }
  file.reset();
  if (!error) error = rename_over(temporary, path);
  if (error) DeleteFileW(temporary.c_str());
  return error;
}

void rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (const std::error_code error = rename_over(from, to))
    throw std::filesystem::filesystem_error("cannot rename", from, to, error);
}

std::error_code make_private_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) error = check_owner(folder);
  if (error) return error;
  const SecurityDescriptor descriptor = owner_only_descriptor();
  if (!descriptor) return last_error();
  // SetNamedSecurityInfo would also rewrite the list of every file below, at every start.
  return error_of_call(SetFileSecurityW(
      folder.c_str(), DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION, descriptor.get()));
}

std::error_code touch_file(const std::filesystem::path& path) {
  const Handle file = open_shared(path, FILE_WRITE_ATTRIBUTES);
  if (!file) return last_error();
  FILETIME now{};
  GetSystemTimePreciseAsFileTime(&now);
  return error_of_call(SetFileTime(file.get(), nullptr, nullptr, &now));
}

std::filesystem::path temporary_path_beside(const std::filesystem::path& path) {
  static std::atomic<std::uint64_t> count = 0;
  return path.parent_path() /
         (".varve-" + std::to_string(GetCurrentProcessId()) + "-" + std::to_string(count++));
}

}  // namespace varve::platform
