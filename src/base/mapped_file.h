#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "platform/file.h"
#include "platform/mapping.h"

namespace varve {

/// A regular file, mapped for reading. Its bytes keep their address when the object is moved.
///
/// Mapped pages count as the process's memory once they are touched. What is large and seldom used is better
/// copied with `read`, which leaves it to the system's file cache. Every `part` below lies within `bytes()`.
class MappedFile {
 public:
  using Bytes = std::span<const std::uint8_t>;

  /// Throws for a pipe or a device, without waiting on it.
  explicit MappedFile(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] Bytes bytes() const { return mapping_.bytes(); }
  /// Returns when the file had last been modified as it was opened, in nanoseconds since 1970.
  [[nodiscard]] std::int64_t modified_at() const { return modified_at_; }

  /// Has the system start reading `part` from disk, and does not wait for it.
  void request(Bytes part) const;
  /// Copies `part` without touching the mapping. Throws if the disk fails, or the file has shrunk.
  void read(Bytes part, void* out) const;
  /// Stops counting the touched pages of `part` as the process's memory. They can still be used.
  void release(Bytes part) const;
  /// Releases `part`, and has the system drop it from its file cache too.
  void uncache(Bytes part) const;

 private:
  struct Reader {
    std::once_flag opened;
    std::optional<platform::File> file;
  };
  using Readers = std::array<Reader, 16>;

  [[nodiscard]] const platform::File& handle_for(Bytes part) const;
  [[nodiscard]] std::int64_t offset_of(Bytes part) const { return part.data() - bytes().data(); }

  std::filesystem::path path_;
  platform::File file_;
  std::unique_ptr<Readers> readers_ = std::make_unique<Readers>();
  platform::Mapping mapping_;
  std::int64_t modified_at_ = 0;
};

}  // namespace varve
