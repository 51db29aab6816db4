#include "platform/desktop.h"

#include <fstream>

namespace varve::platform {
namespace {

std::string first_word_of(const std::filesystem::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

}  // namespace

bool is_wsl(const std::filesystem::path& root) {
  // WSL2 lets users bring kernels of any name, so its device for the GPU counts too.
  std::error_code ignored;
  return first_word_of(root / "proc/sys/kernel/osrelease").find("microsoft") != std::string::npos ||
         std::filesystem::exists(root / "dev/dxg", ignored);
}

bool is_within_windows(const std::filesystem::path& root) { return is_wsl(root); }

bool has_connected_display(const std::string& pci_address, const std::filesystem::path& root) {
  using std::filesystem::directory_iterator;
  std::error_code ignored;
  // Each connector has a file such as drm/card1/card1-DP-2/status.
  for (const auto& node : directory_iterator(root / "sys/bus/pci/devices" / pci_address / "drm", ignored)) {
    for (const auto& connector : directory_iterator(node, ignored)) {
      if (first_word_of(connector.path() / "status") == "connected") return true;
    }
  }
  return false;
}

std::optional<std::int64_t> video_memory_left(std::uint64_t /*adapter*/) { return std::nullopt; }

}  // namespace varve::platform
