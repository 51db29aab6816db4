#include "platform/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>

namespace varve::platform {
namespace {

/// Turns the result of a call that returns a negative number on failure into an error code.
std::error_code error_of_call(std::int64_t result) {
  return result < 0 ? std::error_code(errno, std::generic_category()) : std::error_code();
}

FileStatus to_file_status(const struct stat& status) {
  return {.is_regular = S_ISREG(status.st_mode),
          .names = static_cast<int>(status.st_nlink),
          .bytes = status.st_size,
          .bytes_on_disk = status.st_blocks * S_BLKSIZE,
          .modified_at = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::error_code write_at(int descriptor, std::int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return error_of_call(count);
    offset += count;
    bytes = bytes.subspan(count);
  }
  return {};
}

}  // namespace

FileStatus file_status(const std::filesystem::path& path, std::error_code& error) {
  struct stat status{};
  error = error_of_call(stat(path.c_str(), &status));
  return error ? FileStatus() : to_file_status(status);
}

File::File(const std::filesystem::path& path, Mode mode, std::error_code& error) {
  const int flags = mode == Mode::kRead ? O_RDONLY | O_NONBLOCK : O_RDWR | O_CREAT | O_NOFOLLOW;
  handle_ = open(path.c_str(), flags | O_CLOEXEC, 0666);
  error = error_of_call(handle_);
}

File::~File() {
  if (handle_ >= 0) close(handle_);
}

File File::reopen(std::error_code& error) const {
  return {"/proc/self/fd/" + std::to_string(handle_), Mode::kRead, error};
}

FileStatus File::status(std::error_code& error) const {
  struct stat status{};
  error = error_of_call(fstat(handle_, &status));
  return error ? FileStatus() : to_file_status(status);
}

std::error_code File::read(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(handle_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return error_of_call(count);
    if (count == 0) return std::make_error_code(kEndOfFile);
    offset += count;
    bytes = bytes.subspan(count);
  }
  return {};
}

std::error_code File::write(std::int64_t offset, std::span<const std::byte> bytes) const {
  return write_at(handle_, offset, bytes);
}

std::error_code File::resize(std::int64_t bytes) const { return error_of_call(ftruncate(handle_, bytes)); }

std::error_code File::sync() const { return error_of_call(fdatasync(handle_)); }

// Hugging Face's clients lock their cache with flock, which does not see the locks of fcntl.
std::error_code File::lock() const { return error_of_call(flock(handle_, LOCK_EX)); }

std::error_code File::try_lock() const { return error_of_call(flock(handle_, LOCK_EX | LOCK_NB)); }

void File::drop_from_cache(std::int64_t offset, std::int64_t bytes) const {
  posix_fadvise(handle_, offset, bytes, POSIX_FADV_DONTNEED);
}

std::filesystem::path temporary_path_beside(const std::filesystem::path& path) {
  static std::atomic<std::uint64_t> count = 0;
  return path.parent_path() / (".varve-" + std::to_string(getpid()) + "-" + std::to_string(count++));
}

std::error_code replace_file(const std::filesystem::path& path,
                             std::initializer_list<std::span<const std::byte>> parts, Readers readers) {
  std::filesystem::path temporary;
  int descriptor = -1;
  // A process that was killed, or one in another container, may have had the same id.
  do {
    temporary = temporary_path_beside(path);
    descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      readers == Readers::kOwnerOnly ? 0600 : 0666);
  } while (descriptor < 0 && errno == EEXIST);
  if (descriptor < 0) return error_of_call(descriptor);

  std::error_code error;
  std::int64_t offset = 0;
  for (const std::span<const std::byte> part : parts) {
    if (!error) error = write_at(descriptor, offset, part);
    offset += std::ssize(part);
  }
  // A network file system may report a failed write only when the file is closed.
  if (const int result = close(descriptor); !error) error = error_of_call(result);
  if (!error) error = error_of_call(rename(temporary.c_str(), path.c_str()));
  if (error) unlink(temporary.c_str());
  return error;
}

void rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::filesystem::rename(from, to);
}

std::error_code make_private_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return error;
  if (struct stat status{}; stat(folder.c_str(), &status) == 0 && status.st_uid != geteuid())
    return std::make_error_code(std::errc::permission_denied);
  std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
  return error;
}

std::error_code touch_file(const std::filesystem::path& path) {
  return error_of_call(utimensat(AT_FDCWD, path.c_str(), nullptr, 0));
}

}  // namespace varve::platform
