#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>

namespace varve {

/// A regular file, mapped for reading. Its bytes keep their address when the object is moved.
///
/// Mapped pages count as the process's memory once they are touched. What is large and seldom used is better
/// read, which leaves it to the system's cache. Every `part` below lies within `bytes()`.
class MappedFile {
 public:
  using Bytes = std::span<const std::uint8_t>;

  /// Throws for a pipe or a device, without waiting on it.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(MappedFile&& other) noexcept { *this = std::move(other); }
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(path_, other.path_);
    std::swap(descriptor_, other.descriptor_);
    std::swap(bytes_, other.bytes_);
    std::swap(modified_at_, other.modified_at_);
    return *this;
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] Bytes bytes() const { return bytes_; }
  /// As of its opening, in nanoseconds since 1970.
  [[nodiscard]] std::int64_t modified_at() const { return modified_at_; }

  /// Has the system start reading from disk, and does not wait for it.
  void request(Bytes part) const;
  /// Copies without touching the mapping. Throws if the disk fails, or the file has shrunk.
  void read(Bytes part, void* out) const;
  /// Stops counting touched pages as the process's. They can still be used.
  void release(Bytes part) const;
  /// Has the system drop its own copy too.
  void uncache(Bytes part) const;

 private:
  [[nodiscard]] std::int64_t offset_of(Bytes part) const { return part.data() - bytes_.data(); }

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::span<std::uint8_t> bytes_;
  std::int64_t modified_at_ = 0;
};

}  // namespace varve
