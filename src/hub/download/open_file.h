#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace varve::hub {

/// A file to read and write at any offset, from any thread. It is created if need be. Every failure throws.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  void read(std::int64_t offset, std::span<char> bytes) const;
  void write(std::int64_t offset, std::string_view bytes) const;
  void resize(std::int64_t bytes) const;
  void sync() const;

  /// Until the file is closed. False if another process has it; true where the file system has no locks.
  [[nodiscard]] bool try_lock() const;
  void lock() const;

 private:
  [[noreturn]] void fail(std::string_view action, int error) const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace varve::hub
