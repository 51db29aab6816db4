#include "engine/device/desktop.h"

#include "platform/desktop.h"

namespace varve::engine {

bool drives_display(const gpu::Gpu& gpu, const std::filesystem::path& root) {
  return gpu.has_watchdog || platform::is_within_windows(root) ||
         platform::has_connected_display(gpu.pci_address, root);
}

std::optional<std::chrono::milliseconds> longest_kernel_wait(const std::filesystem::path& root) {
  // Windows' TdrDelay is 2 s. The rest of that is for timers that fire late.
  if (platform::is_within_windows(root)) return std::chrono::milliseconds(1500);
  return std::nullopt;
}

}  // namespace varve::engine
