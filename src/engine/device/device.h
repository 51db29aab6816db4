// The one place that chooses a back end.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "ops/backend.h"

namespace varve::engine {

struct DeviceChoice {
  enum class Kind : std::uint8_t { kAuto, kCpu, kReference, kCuda, kHip };

  Kind kind = Kind::kAuto;
  int index = 0;  ///< Which GPU, in the driver's order.

  /// Takes any letter case, and `cuda` or `hip` for the GPU 0.
  static DeviceChoice parse(std::string_view text);
  /// Takes one device, or several of one kind with commas between them. A GPU may come twice.
  static std::vector<DeviceChoice> parse_list(std::string_view text);
};

/// An open back end, and the threads that serve it.
class Device {
 public:
  /// Without a `cpu_backend`, the device makes the usual one when it is first needed.
  Device(std::string name, std::shared_ptr<ThreadPool> threads, std::unique_ptr<ops::Backend> backend,
         std::unique_ptr<ops::Backend> cpu_backend = nullptr);

  /// Returns the back end that computes the experts which a GPU leaves to the CPU. It works on `threads`.
  ops::Backend& cpu_backend();

  [[nodiscard]] std::string description() const { return name + " (" + backend->description() + ")"; }

  std::string name;  ///< As --device spells it.
  std::shared_ptr<ThreadPool> threads;
  std::unique_ptr<ops::Backend> backend;
  bool drives_display = false;
  /// If it is set, a kernel that waits longer for the CPU may get the GPU reset.
  std::optional<std::chrono::milliseconds> longest_wait;
  /// If it is not 0, experts cross PCIe at no more than these bytes a second, to stand for a slower PC.
  double link_limit = 0;
  std::string note;  ///< Why `auto` took no GPU, in a build that drives GPUs.
  /// Opens the GPU once more, for `check_gpu`. It is empty for other devices.
  std::function<std::unique_ptr<ops::Backend>()> open_for_check;

 private:
  std::unique_ptr<ops::Backend> cpu_backend_;
};

/// Returns the device that `auto` stands for on this host, or any other choice as it is.
DeviceChoice resolved(DeviceChoice choice);

/// Returns a line for each GPU that the drivers offer, with what a bug report needs.
std::vector<std::string> describe_gpus();

/// With 0 threads, takes one for each physical core.
Device open_device(DeviceChoice choice, int threads);
/// The devices share one thread pool. With `is_avx2`, the CPU uses AVX2 even if it has better instructions.
std::vector<Device> open_devices(std::span<const DeviceChoice> choices, int threads, bool is_avx2 = false);

}  // namespace varve::engine
