#pragma once

#include <chrono>
#include <filesystem>
#include <optional>

#include "backends/gpu/backend.h"

namespace varve::engine {

/// Returns whether a desktop draws with the GPU. Within Windows that cannot be seen, and is assumed. `root`
/// is the folder that holds proc and sys.
bool drives_display(const gpu::Gpu& gpu, const std::filesystem::path& root = "/");

/// Returns how long a kernel may wait for the CPU, where the system resets a GPU that seems to hang.
std::optional<std::chrono::milliseconds> longest_kernel_wait(const std::filesystem::path& root = "/");

}  // namespace varve::engine
