#include "platform/desktop.h"

#include <dxgi1_4.h>
#include <wrl/client.h>

#include <algorithm>
#include <bit>

#include "platform/shared_library.h"

namespace varve::platform {

bool is_wsl(const std::filesystem::path& /*root*/) { return false; }

bool is_within_windows(const std::filesystem::path& /*root*/) { return true; }

// Windows' desktop may draw on any GPU, whichever one the display is plugged into.
bool has_connected_display(const std::string& /*pci_address*/, const std::filesystem::path& /*root*/) {
  return true;
}

std::optional<std::int64_t> video_memory_left(std::uint64_t adapter) {
  // A program that links DXGI loads the graphics stack at every start, even for the CPU.
  const std::optional<SharedLibrary> dxgi = adapter != 0 ? SharedLibrary::load("dxgi.dll") : std::nullopt;
  if (!dxgi) return std::nullopt;
  const auto create_factory =
      reinterpret_cast<decltype(&CreateDXGIFactory1)>(dxgi->find("CreateDXGIFactory1"));
  Microsoft::WRL::ComPtr<IDXGIFactory4> factory;
  Microsoft::WRL::ComPtr<IDXGIAdapter3> found;
  DXGI_QUERY_VIDEO_MEMORY_INFO memory{};
  if (FAILED(create_factory(IID_PPV_ARGS(&factory))) ||
      FAILED(factory->EnumAdapterByLuid(std::bit_cast<LUID>(adapter), IID_PPV_ARGS(&found))) ||
      FAILED(found->QueryVideoMemoryInfo(0, DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &memory))) {
    return std::nullopt;
  }
  return memory.Budget - std::min(memory.Budget, memory.CurrentUsage);
}

}  // namespace varve::platform
