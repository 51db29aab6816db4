// AMD's HIP runtime, loaded at run time.
#include <hip/hip_runtime_api.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <format>
#include <tuple>

#include "backends/gpu/driver/loaded_driver.h"
#include "backends/gpu/driver/makers.h"
#include "platform/gpu_libraries.h"

namespace varve::gpu {
namespace {

static_assert(hipErrorOutOfMemory == Driver::kOutOfMemory && hipErrorNotReady == Driver::kNotReady &&
              hipStreamNonBlocking == Driver::kNonBlockingStream &&
              hipEventDisableTiming == Driver::kEventWithoutTiming &&
              hipHostRegisterMapped == Driver::kMappedPin &&
              hipStreamCaptureModeThreadLocal == Driver::kThreadLocalCapture);

Error no_hip_runtime() {
  return {"there is no HIP runtime for AMD GPUs",
          std::format("install {}, or use --device cpu", platform::hip_runtime_package()),
          Error::Kind::kDevice};
}

/// The runtime was loaded after the program's static objects were made, so it is destroyed before them.
std::atomic<bool> has_runtime_ended = false;

class HipRuntime final : public LoadedDriver {
 public:
  HipRuntime()
      : LoadedDriver("HIP", "rocminfo or hipInfo", platform::hip_runtime_libraries(), no_hip_runtime()) {
    assign(calls.memory_info, VARVE_LOADED(hipMemGetInfo));
    assign(calls.allocate, VARVE_LOADED(hipMalloc));
    assign(calls.free, VARVE_LOADED(hipFree));
    assign(calls.allocate_pinned, VARVE_LOADED(hipHostMalloc));
    assign(calls.free_pinned, VARVE_LOADED(hipHostFree));
    assign(calls.pin, VARVE_LOADED(hipHostRegister));
    assign(calls.pinned_address, VARVE_LOADED(hipHostGetDevicePointer));
    assign(calls.unpin, VARVE_LOADED(hipHostUnregister));
    assign(calls.create_stream, VARVE_LOADED(hipStreamCreateWithFlags));
    assign(calls.query_stream, VARVE_LOADED(hipStreamQuery));
    assign(calls.finish_stream, VARVE_LOADED(hipStreamSynchronize));
    assign(calls.destroy_stream, VARVE_LOADED(hipStreamDestroy));
    assign(calls.create_event, VARVE_LOADED(hipEventCreateWithFlags));
    assign(calls.finish_event, VARVE_LOADED(hipEventSynchronize));
    assign(calls.record_event, VARVE_LOADED(hipEventRecord));
    assign(calls.await_event, VARVE_LOADED(hipStreamWaitEvent));
    assign(calls.destroy_event, VARVE_LOADED(hipEventDestroy));
    assign(calls.begin_capture, VARVE_LOADED(hipStreamBeginCapture));
    assign(calls.end_capture, VARVE_LOADED(hipStreamEndCapture));
    assign(calls.destroy_graph, VARVE_LOADED(hipGraphDestroy));
    assign(calls.instantiate_graph, VARVE_LOADED(hipGraphInstantiateWithFlags));
    assign(calls.launch_graph, VARVE_LOADED(hipGraphLaunch));
    assign(calls.destroy_executable, VARVE_LOADED(hipGraphExecDestroy));
    assign(load_module_, VARVE_LOADED(hipModuleLoadData));
    assign(find_function_, VARVE_LOADED(hipModuleGetFunction));
    assign(unload_module_, VARVE_LOADED(hipModuleUnload));
    pinned_flags = hipHostMallocCoherent;
    select_ = VARVE_LOADED(hipSetDevice);
    launch_ = VARVE_LOADED(hipModuleLaunchKernel);
    copy_ = VARVE_LOADED(hipMemcpyAsync);
    std::atexit([] { has_runtime_ended = true; });
  }

  int count_gpus() override {
    int count = 0;
    check(VARVE_LOADED(hipGetDeviceCount)(&count), "find a GPU");
    return count;
  }

  Gpu describe(int index) override {
    hipDeviceProp_t found{};
    int runtime = 0;
    int driver = 0;
    check(VARVE_LOADED(hipGetDeviceProperties)(&found, index), "read the GPU's properties");
    check(VARVE_LOADED(hipRuntimeGetVersion)(&runtime), "read its own version");
    check(VARVE_LOADED(hipDriverGetVersion)(&driver), "read its driver's version");
    // The whole name is such as gfx906:sramecc+:xnack-. The kernels run with any of those features.
    const std::string target = found.gcnArchName;
    const std::string architecture = target.substr(0, target.find(':'));
    return {.runtime = "hip",
            .index = index,
            .name = found.name,
            .architecture = architecture,
            .driver_versions = std::format("HIP {}, driver {}", runtime, driver),
            .pci_address = pci_address(found.pciDomainID, found.pciBusID, found.pciDeviceID),
            .adapter = std::bit_cast<std::uint64_t>(found.luid),
            .total_bytes = static_cast<std::int64_t>(found.totalGlobalMem),
            // From gfx10 on, the runtime counts pairs of compute units. Each has a block's shared memory.
            .multiprocessors = found.multiProcessorCount * (found.major >= 10 ? 2 : 1),
            .shared_bytes = static_cast<int>(found.sharedMemPerBlock),
            // Older runtimes do not set the flag for these, which exist only within processors.
            .is_integrated =
                found.integrated != 0 || architecture == "gfx1103" || architecture.starts_with("gfx115")};
  }

  Status select(int gpu) override { return has_runtime_ended ? hipErrorDeinitialized : select_(gpu); }

  void close(int gpu) override {
    if (select(gpu) != kSuccess) return;
    unload_modules(gpu);
    std::ignore = VARVE_LOADED(hipDeviceReset)();
  }

  Kernel prepare(const Gpu& gpu, const void* kernel, const Launch& /*shape*/) override {
    return {function_of(gpu, kernel)};
  }

  Status launch(const Kernel& kernel, const Launch& shape, Handle stream, void* argument) override {
    return launch_(static_cast<hipFunction_t>(const_cast<void*>(kernel.function)), shape.blocks.x,
                   shape.blocks.y, shape.blocks.z, shape.threads, 1, 1, shape.shared_bytes,
                   static_cast<hipStream_t>(stream), &argument, nullptr);
  }

  Status copy(void* to, const void* from, std::size_t bytes, Handle stream) override {
    return copy_(to, from, bytes, hipMemcpyDefault, static_cast<hipStream_t>(stream));
  }

 private:
  [[nodiscard]] const char* explain(Status status) const override {
    return VARVE_LOADED(hipGetErrorString)(static_cast<hipError_t>(status));
  }

  // These are called too often to look them up each time.
  decltype(&hipSetDevice) select_ = nullptr;
  decltype(&hipModuleLaunchKernel) launch_ = nullptr;
  decltype(&hipMemcpyAsync) copy_ = nullptr;
};

}  // namespace

Driver& hip_driver() {
  static Driver& driver = *new HipRuntime;
  return driver;
}

}  // namespace varve::gpu
