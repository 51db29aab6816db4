#include "backends/gpu/driver/driver.h"

#include <algorithm>
#include <array>
#include <format>

#include "platform/memory.h"

namespace varve::gpu {

void Driver::check(Status status, const char* action) const {
  if (status == kSuccess) return;
  const std::string cause = std::format("{} could not {}: {}", title_, action, explain(status));
  if (status == kOutOfMemory) {
    throw Error(
        cause,
        std::string("close other programs that use the GPU, or try a smaller --context or --prefill") +
            platform::further_memory_remedy(),
        Error::Kind::kOutOfMemory);
  }
  // The module is invalid, has no code for the GPU, or has PTX that is newer than the driver.
  if (std::ranges::count(std::array{200, 209, 222}, status) > 0) {
    throw Error(cause,
                "update the driver, or start Varve with ./run, which builds for this GPU and its driver",
                Error::Kind::kDevice);
  }
  throw Error(cause, "check the GPU and its driver with " + monitor_ + ", or use --device cpu",
              Error::Kind::kDevice);
}

std::string pci_address(int domain, int bus, int device) {
  return std::format("{:04x}:{:02x}:{:02x}.0", domain, bus, device);
}

}  // namespace varve::gpu
