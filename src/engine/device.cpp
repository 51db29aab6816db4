#include "engine/device.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/printable.h"
#include "cpu/backend.h"
#include "gpu/backend.h"
#include "ops/reference/backend.h"
#include "varve/error.h"

namespace varve::engine {

DeviceChoice DeviceChoice::parse(std::string_view text) {
  std::string name(text);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name == "auto") return {Kind::kAuto};
  if (name == "cpu") return {Kind::kCpu};
  if (name == "reference") return {Kind::kReference};
  if (name == "cuda") return {Kind::kCuda};

  constexpr std::string_view kCuda = "cuda:";
  if (name.starts_with(kCuda)) {
    int index = 0;
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + kCuda.size(), end, index);
    if (error == std::errc() && stop == end && index >= 0) return {Kind::kCuda, index};
  }
  throw Error("there is no device called \"" + printable(text, 60) + "\"",
              "give --device one of auto, cpu, cuda:N and reference");
}

Device open_device(DeviceChoice choice, int threads) {
  using enum DeviceChoice::Kind;
  if (choice.kind == kAuto) choice.kind = gpu::cards().empty() ? kCpu : kCuda;

  Device device{.threads =
                    std::make_unique<ThreadPool>(threads > 0 ? threads : ThreadPool::default_threads())};
  if (choice.kind == kCuda) {
    device.name = "cuda:" + std::to_string(choice.index);
    device.backend = gpu::make_backend(choice.index);
  } else if (choice.kind == kCpu) {
    device.name = "cpu";
    device.backend = cpu::make_backend(*device.threads);
  } else {
    device.name = "reference";
    device.backend = std::make_unique<ops::ReferenceBackend>();
  }
  return device;
}

}  // namespace varve::engine
