#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>

namespace varve {

/// A regular file, mapped for reading. Its bytes keep their address when the object is moved.
class MappedFile {
 public:
  /// Throws for a pipe or a device, without waiting on it.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  [[nodiscard]] std::span<const std::uint8_t> bytes() const { return bytes_; }

 private:
  std::span<std::uint8_t> bytes_;
};

}  // namespace varve
