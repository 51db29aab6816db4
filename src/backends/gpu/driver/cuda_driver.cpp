// NVIDIA's driver API, loaded at run time.
#include <cuda.h>

#include <format>
#include <tuple>

#include "backends/gpu/driver/loaded_driver.h"
#include "backends/gpu/driver/makers.h"
#include "platform/gpu_libraries.h"

namespace varve::gpu {
namespace {

static_assert(CUDA_ERROR_OUT_OF_MEMORY == Driver::kOutOfMemory && CUDA_ERROR_NOT_READY == Driver::kNotReady &&
              CU_STREAM_NON_BLOCKING == Driver::kNonBlockingStream &&
              CU_EVENT_DISABLE_TIMING == Driver::kEventWithoutTiming &&
              CU_MEMHOSTREGISTER_DEVICEMAP == Driver::kMappedPin &&
              CU_STREAM_CAPTURE_MODE_THREAD_LOCAL == Driver::kThreadLocalCapture);

Error no_nvidia_driver() {
  return {"there is no NVIDIA driver",
          "install NVIDIA's driver, give the container access to the GPU, or use --device cpu",
          Error::Kind::kDevice};
}

/// A driver runs the machine code of every release of its major version.
void require_cuda_version(int driver) {
  if (driver == 0) throw no_nvidia_driver();
  if (driver / 1000 >= CUDA_VERSION / 1000) return;
  throw Error(std::format("the NVIDIA driver is too old: it runs CUDA {}.{}, and this build needs {}.0",
                          driver / 1000, driver % 1000 / 10, CUDA_VERSION / 1000),
              "update the driver, or start Varve with ./run, which builds for the driver that it finds",
              Error::Kind::kDevice);
}

class CudaDriver final : public LoadedDriver {
 public:
  CudaDriver() : LoadedDriver("CUDA", "nvidia-smi", platform::cuda_driver_libraries(), no_nvidia_driver()) {
    // An old driver lacks some of the functions too, but its version tells the user more.
    std::ignore = VARVE_LOADED(cuDriverGetVersion)(&version_);
    require_cuda_version(version_);

    assign(calls.memory_info, VARVE_LOADED(cuMemGetInfo));
    assign(calls.allocate, VARVE_LOADED(cuMemAlloc));
    assign(calls.free, VARVE_LOADED(cuMemFree));
    assign(calls.allocate_pinned, VARVE_LOADED(cuMemHostAlloc));
    assign(calls.free_pinned, VARVE_LOADED(cuMemFreeHost));
    assign(calls.pin, VARVE_LOADED(cuMemHostRegister));
    assign(calls.pinned_address, VARVE_LOADED(cuMemHostGetDevicePointer));
    assign(calls.unpin, VARVE_LOADED(cuMemHostUnregister));
    assign(calls.create_stream, VARVE_LOADED(cuStreamCreate));
    assign(calls.query_stream, VARVE_LOADED(cuStreamQuery));
    assign(calls.finish_stream, VARVE_LOADED(cuStreamSynchronize));
    assign(calls.destroy_stream, VARVE_LOADED(cuStreamDestroy));
    assign(calls.create_event, VARVE_LOADED(cuEventCreate));
    assign(calls.finish_event, VARVE_LOADED(cuEventSynchronize));
    assign(calls.record_event, VARVE_LOADED(cuEventRecord));
    assign(calls.await_event, VARVE_LOADED(cuStreamWaitEvent));
    assign(calls.destroy_event, VARVE_LOADED(cuEventDestroy));
    assign(calls.begin_capture, VARVE_LOADED(cuStreamBeginCapture));
    assign(calls.end_capture, VARVE_LOADED(cuStreamEndCapture));
    assign(calls.destroy_graph, VARVE_LOADED(cuGraphDestroy));
    assign(calls.instantiate_graph, VARVE_LOADED(cuGraphInstantiateWithFlags));
    assign(calls.launch_graph, VARVE_LOADED(cuGraphLaunch));
    assign(calls.destroy_executable, VARVE_LOADED(cuGraphExecDestroy));
    assign(load_module_, VARVE_LOADED(cuModuleLoadData));
    assign(find_function_, VARVE_LOADED(cuModuleGetFunction));
    assign(unload_module_, VARVE_LOADED(cuModuleUnload));
    pinned_flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    set_context_ = VARVE_LOADED(cuCtxSetCurrent);
    launch_ = VARVE_LOADED(cuLaunchKernelEx);
    copy_ = VARVE_LOADED(cuMemcpyAsync);
  }

  int count_gpus() override {
    int count = 0;
    check(VARVE_LOADED(cuInit)(0), "find a GPU");
    check(VARVE_LOADED(cuDeviceGetCount)(&count), "find a GPU");
    return count;
  }

  Gpu describe(int index) override {
    constexpr const char* kAction = "read the GPU's properties";
    const CUdevice device = device_at(index);
    const auto read = [&](CUdevice_attribute attribute) {
      int value = 0;
      check(VARVE_LOADED(cuDeviceGetAttribute)(&value, attribute, device), kAction);
      return value;
    };
    char name[256] = {};
    std::size_t bytes = 0;
    check(VARVE_LOADED(cuDeviceGetName)(name, sizeof(name) - 1, device), kAction);
    check(VARVE_LOADED(cuDeviceTotalMem)(&bytes, device), kAction);

    Gpu gpu{.runtime = "cuda", .index = index, .name = name, .adapter = adapter_of(device)};
    gpu.architecture = std::format("sm_{}{}", read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                   read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    gpu.driver_versions = std::format("CUDA {}, driver {}", CUDA_VERSION, version_);
    gpu.pci_address =
        pci_address(read(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID), read(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
                    read(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
    gpu.total_bytes = static_cast<std::int64_t>(bytes);
    gpu.multiprocessors = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu.shared_bytes = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    gpu.is_integrated = read(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    gpu.has_watchdog = read(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0;
    return gpu;
  }

  // A GPU's primary context is shared with whatever else in the process uses CUDA.
  Status select(int gpu) override {
    const std::scoped_lock lock(contexts_mutex_);
    if (!contexts_.contains(gpu)) {
      CUcontext context = nullptr;
      if (const Status status = VARVE_LOADED(cuDevicePrimaryCtxRetain)(&context, device_at(gpu)))
        return status;
      contexts_[gpu] = context;
    }
    return set_context_(contexts_[gpu]);
  }

  void close(int gpu) override {
    if (select(gpu) == kSuccess) unload_modules(gpu);
    const std::scoped_lock lock(contexts_mutex_);
    std::ignore = set_context_(nullptr);
    if (contexts_.erase(gpu) > 0) std::ignore = VARVE_LOADED(cuDevicePrimaryCtxRelease)(device_at(gpu));
  }

  Kernel prepare(const Gpu& gpu, const void* kernel, const Launch& shape) override {
    auto* const function = static_cast<CUfunction>(function_of(gpu, kernel));
    const auto set = [&](CUfunction_attribute attribute, int value) {
      check(VARVE_LOADED(cuFuncSetAttribute)(function, attribute, value), "load a kernel");
    };
    set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, gpu.shared_bytes);
    // Kernels can share a multiprocessor only if they split its cache and shared memory alike.
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        shape.wants_cache ? CU_SHAREDMEM_CARVEOUT_DEFAULT : CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    const auto get = [&](CUfunction_attribute attribute) {
      int value = 0;
      check(VARVE_LOADED(cuFuncGetAttribute)(&value, attribute, function), "load a kernel");
      return value;
    };
    // The driver runs older PTX on later GPUs too, so the GPU does not tell whether a kernel has the wait.
    return {function, get(CU_FUNC_ATTRIBUTE_PTX_VERSION) >= 90, get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)};
  }

  Status launch(const Kernel& kernel, const Launch& shape, Handle stream, void* argument) override {
    CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(shape.blocks.x),
                                .gridDimY = static_cast<unsigned>(shape.blocks.y),
                                .gridDimZ = static_cast<unsigned>(shape.blocks.z),
                                .blockDimX = static_cast<unsigned>(shape.threads),
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = static_cast<unsigned>(shape.shared_bytes),
                                .hStream = static_cast<CUstream>(stream),
                                .attrs = &overlap,
                                .numAttrs = kernel.starts_early && !shape.is_aside ? 1U : 0U};
    return launch_(&config, static_cast<CUfunction>(const_cast<void*>(kernel.function)), &argument, nullptr);
  }

  // The host and the GPUs share one address space, so the driver tells the direction from the addresses.
  Status copy(void* to, const void* from, std::size_t bytes, Handle stream) override {
    return copy_(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
                 static_cast<CUstream>(stream));
  }

 private:
  [[nodiscard]] const char* explain(Status status) const override {
    const char* text = nullptr;
    std::ignore = VARVE_LOADED(cuGetErrorString)(static_cast<CUresult>(status), &text);
    return text != nullptr ? text : "unknown error";
  }

  [[nodiscard]] CUdevice device_at(int index) const {
    CUdevice device = 0;
    check(VARVE_LOADED(cuDeviceGet)(&device, index), "open the GPU");
    return device;
  }

  /// Only the driver for Windows is sure to have this function.
  [[nodiscard]] std::uint64_t adapter_of(CUdevice device) const {
    std::uint64_t luid = 0;
    unsigned nodes = 0;
    const auto get_luid = reinterpret_cast<decltype(&cuDeviceGetLuid)>(library_.find("cuDeviceGetLuid"));
    const bool is_known =
        get_luid != nullptr && get_luid(reinterpret_cast<char*>(&luid), &nodes, device) == CUDA_SUCCESS;
    return is_known ? luid : 0;
  }

  int version_ = 0;
  // These are called too often to look them up each time.
  decltype(&cuCtxSetCurrent) set_context_ = nullptr;
  decltype(&cuLaunchKernelEx) launch_ = nullptr;
  decltype(&cuMemcpyAsync) copy_ = nullptr;
  std::mutex contexts_mutex_;
  std::map<int, CUcontext> contexts_;
};

}  // namespace

Driver& cuda_driver() {
  static Driver& driver = *new CudaDriver;
  return driver;
}

}  // namespace varve::gpu
