// Finds the cards, and the kernels that were compiled for each.
#include <string>

#include "gpu/backend.h"
#include "gpu/kernel_backend.h"
#include "gpu/wave/card/runtime.h"

namespace varve::gpu {

#ifdef VARVE_HIP_ARCHITECTURES
#define VARVE_X(architecture, target)                          \
  namespace target {                                           \
  std::unique_ptr<ops::Backend> make_kernel_backend(int card); \
  }
VARVE_HIP_ARCHITECTURES  // NOLINT(readability-redundant-declaration): two architectures may share a target
#undef VARVE_X
#endif

    namespace {

  struct Kernels {
    std::string architecture;
    std::unique_ptr<ops::Backend> (*make_backend)(int) = nullptr;  ///< Null if this build has none.
  };

  Kernels kernels_for(const runtime::CardProperties& card) {
#ifdef VARVE_HIP_ARCHITECTURES
    // Such as gfx906:sramecc+:xnack-. The kernels run with any of those features.
    const std::string name = card.gcnArchName;
    Kernels kernels{name.substr(0, name.find(':'))};
#define VARVE_X(built_for, target) \
  if (kernels.architecture == #built_for) kernels.make_backend = target::make_kernel_backend;
    VARVE_HIP_ARCHITECTURES
#undef VARVE_X
    return kernels;
#else
  return {"sm_" + std::to_string(10 * card.major + card.minor), on_cuda::make_kernel_backend};
#endif
  }

}  // namespace

std::string_view runtime_name() { return runtime::kName; }

std::vector<Card> cards() {
  int count = 0;
  if (VARVE_RUNTIME(GetDeviceCount)(&count) != VARVE_RUNTIME(Success)) return {};
  std::vector<Card> found;
  for (int index = 0; index < count; ++index) {
    const runtime::CardProperties card = runtime::properties_of(index);
    const Kernels kernels = kernels_for(card);
    found.push_back({card.name, static_cast<std::int64_t>(card.totalGlobalMem), kernels.architecture,
                     kernels.make_backend != nullptr});
  }
  return found;
}

std::string driver_versions() {
  int driver = 0;
  int library = 0;
  runtime::check(VARVE_RUNTIME(DriverGetVersion)(&driver), "read its driver's version");
  runtime::check(VARVE_RUNTIME(RuntimeGetVersion)(&library), "read its own version");
  return std::string(runtime::kTitle) + " " + std::to_string(library) + ", driver " + std::to_string(driver);
}

std::unique_ptr<ops::Backend> make_backend(int index) {
  int count = 0;
  runtime::check(VARVE_RUNTIME(GetDeviceCount)(&count), "find a card");
  const std::string prefix = std::string(runtime::kName) + ":";
  if (index < 0 || index >= count) {
    throw Error(
        "there is no card " + prefix + std::to_string(index) + "; the driver offers " + std::to_string(count),
        "--device numbers cards from " + prefix + "0");
  }
  const Kernels kernels = kernels_for(runtime::properties_of(index));
  if (kernels.make_backend == nullptr) {
    throw Error(
        "this build has no kernels for " + prefix + std::to_string(index) + ", a " + kernels.architecture,
        "give --device another card or cpu; ./run builds for each gfx906, gfx11 and gfx12 that it finds");
  }
  return kernels.make_backend(index);
}

}  // namespace varve::gpu
