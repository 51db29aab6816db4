// Whether a desktop shares the machine with Varve. `root` is the folder that holds proc and sys, which tests
// replace.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace varve::platform {

/// Returns whether this is Linux running within Windows.
bool is_wsl(const std::filesystem::path& root = "/");

/// Returns whether Windows schedules the GPUs, as it also does for WSL2.
bool is_within_windows(const std::filesystem::path& root = "/");

/// Returns whether a display is plugged into the GPU at a PCI address, such as 0000:01:00.0.
bool has_connected_display(const std::string& pci_address, const std::filesystem::path& root = "/");

/// Returns how much more video memory Windows grants this process on the adapter with this LUID. Past that
/// budget an allocation still succeeds, but is paged to RAM. Returns nothing where there is no budget.
std::optional<std::int64_t> video_memory_left(std::uint64_t adapter);

}  // namespace varve::platform
