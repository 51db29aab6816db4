#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace varve::test {

/// A file of tests/fixtures, or the demo model.
std::filesystem::path fixture(std::string_view name);

/// A file that we may not distribute, from the folder named by VARVE_EXTRA_FIXTURES. Skip the test without
/// it.
std::optional<std::filesystem::path> extra_fixture(std::string_view name);

std::string read_file(const std::filesystem::path& path);

/// An empty folder, removed with its contents at the end of the scope. Its name holds a space.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

}  // namespace varve::test
