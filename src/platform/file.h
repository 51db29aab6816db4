// What std::filesystem and the standard streams cannot do with files. Failures come back as error codes,
// since only the caller knows the remedy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <system_error>
#include <utility>

namespace varve::platform {

struct FileStatus {
  bool is_regular = false;
  int names = 0;  ///< The number of hard links.
  std::int64_t bytes = 0;
  std::int64_t bytes_on_disk = 0;  ///< A file with holes takes less than its size.
  std::int64_t modified_at = 0;    ///< Nanoseconds since 1970.
};

/// Follows symbolic links. On failure it sets `error`, and every field is zero.
FileStatus file_status(const std::filesystem::path& path, std::error_code& error);

/// An open file that any thread may read or write at any offset. Child processes do not inherit it.
class File {
 public:
  enum class Mode : std::uint8_t {
    kRead,    ///< Opening does not wait, even if the path names a pipe.
    kUpdate,  ///< The file is created if it is absent. A symbolic link is refused.
  };

  /// The error of a read that meets the end of the file.
  static constexpr std::errc kEndOfFile = std::errc::no_message_available;

  File() = default;
  /// On failure it sets `error`, and the file stays closed.
  File(const std::filesystem::path& path, Mode mode, std::error_code& error);
  ~File();
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }

  /// Opens the same file again for reading, and never another that has taken its name. On failure it sets
  /// `error`.
  [[nodiscard]] File reopen(std::error_code& error) const;

  [[nodiscard]] FileStatus status(std::error_code& error) const;

  /// Fills all of `bytes`, or fails.
  [[nodiscard]] std::error_code read(std::int64_t offset, std::span<std::byte> bytes) const;
  /// Writes all of `bytes`, or fails.
  [[nodiscard]] std::error_code write(std::int64_t offset, std::span<const std::byte> bytes) const;
  [[nodiscard]] std::error_code resize(std::int64_t bytes) const;
  /// Waits until what was written is on the disk.
  [[nodiscard]] std::error_code sync() const;

  /// Waits for the file's exclusive lock, which lasts until the file is closed.
  [[nodiscard]] std::error_code lock() const;
  /// Takes the lock without waiting. Fails with `std::errc::operation_would_block` if another holds it.
  [[nodiscard]] std::error_code try_lock() const;

  /// Asks the system to drop a range from its file cache.
  void drop_from_cache(std::int64_t offset, std::int64_t bytes) const;

 private:
  friend class Mapping;

  std::intptr_t handle_ = -1;
};

enum class Readers : std::uint8_t {
  kOwnerOnly,
  kDefault,  ///< Those who may read any new file of this user's.
};

/// Writes `parts` to a temporary file beside `path`, and renames that to `path`. A reader sees the old file
/// or the whole new one, and a failure leaves nothing behind. It does not wait for the disk.
[[nodiscard]] std::error_code replace_file(const std::filesystem::path& path,
                                           std::initializer_list<std::span<const std::byte>> parts,
                                           Readers readers = Readers::kDefault);

/// Does what std::filesystem::rename does. On Windows, it first waits a little for a virus scanner to close
/// the file.
void rename_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Returns a name beside `path` that no other thread or running process on this machine is given.
std::filesystem::path temporary_path_beside(const std::filesystem::path& path);

/// Makes the folder if it is absent, and closes it to other users. Fails if it belongs to another user.
[[nodiscard]] std::error_code make_private_folder(const std::filesystem::path& folder);

/// Sets the time at which an existing file was modified to now.
[[nodiscard]] std::error_code touch_file(const std::filesystem::path& path);

}  // namespace varve::platform
