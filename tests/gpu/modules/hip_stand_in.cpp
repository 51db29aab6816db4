// Stands in for HIP's runtime. It has a GPU for each architecture in IDLE_HIP_GPUS, such as gfx1201. Like the
// real one, it takes only a code object for the selected GPU, and finds only the kernels in it.
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <string_view>

#include "idle_gpus.h"

namespace {

constexpr int kSharedBytes = 64 << 10;

thread_local int selected = 0;

std::vector<std::string> gpus() { return gpus_in("IDLE_HIP_GPUS"); }

template <class T, class Value>
hipError_t give(T* to, Value value) {
  *to = static_cast<T>(value);
  return hipSuccess;
}

template <class Work>
hipError_t succeed(const Work& work) {
  work();
  return hipSuccess;
}

/// Returns an ELF file up to its section headers, which come last.
std::string_view contents_of(const void* image) {
  constexpr int kSectionHeadersAt = 0x28;
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, static_cast<const char*>(image) + kSectionHeadersAt, sizeof(bytes));
  return {static_cast<const char*>(image), bytes};
}

bool holds(std::string_view code, const std::string& text) { return code.find(text) != std::string::npos; }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* hipGetErrorString(hipError_t status) {
  return status == hipErrorNoDevice ? "no ROCm-capable device is detected" : "another error";
}

hipError_t hipGetDeviceCount(int* count) {
  return gpus().empty() ? hipErrorNoDevice : give(count, gpus().size());
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* gpu, int index) {
  *gpu = {.name = "Idle",
          .totalGlobalMem = kGpuBytes,
          .sharedMemPerBlock = kSharedBytes,
          .multiProcessorCount = 32};
  gpus().at(index).copy(gpu->gcnArchName, sizeof(gpu->gcnArchName) - 1);
  gpu->major = gpu->gcnArchName[3] == '9' ? 9 : 10 + gpu->gcnArchName[4] - '0';
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  if (std::memcmp(image, "\177ELF", 4) != 0) return hipErrorInvalidImage;
  const std::string gpu = gpus().at(selected);
  if (!holds(contents_of(image), "amdhsa--" + gpu.substr(0, gpu.find(':')))) return hipErrorNoBinaryForGpu;
  create(module, sizeof(image));
  return give(reinterpret_cast<const void**>(*module), image);
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* symbol) {
  if (!holds(contents_of(*reinterpret_cast<const void**>(module)), symbol + std::string(".kd")))
    return hipErrorNotFound;
  return give(function, reinterpret_cast<hipFunction_t>(new Function{symbol, kSharedBytes}));
}

hipError_t hipModuleLaunchKernel(hipFunction_t handle, unsigned x, unsigned y, unsigned z, unsigned threads,
                                 unsigned, unsigned, unsigned shared_bytes, hipStream_t stream,
                                 void** arguments, void**) {
  if (shared_bytes > kSharedBytes || x * y * z == 0 || threads == 0 || threads > 1024 || stream == nullptr ||
      arguments[0] == nullptr) {
    return hipErrorInvalidValue;
  }
  return succeed([&] { reinterpret_cast<Function*>(handle)->start(false); });
}

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind, hipStream_t) {
  return succeed([&] { std::memcpy(to, from, bytes); });
}

// clang-format off
hipError_t hipDriverGetVersion(int* version) { return give(version, 1); }
hipError_t hipRuntimeGetVersion(int* version) { return give(version, 2); }
hipError_t hipSetDevice(int gpu) { return give(&selected, gpu); }
hipError_t hipDeviceReset() { return hipSuccess; }
hipError_t hipMemGetInfo(std::size_t* free, std::size_t* total) { return give(free, *total = kGpuBytes); }
hipError_t hipMalloc(void** memory, std::size_t bytes) { return succeed([&] { create(memory, bytes); }); }
hipError_t hipFree(void* memory) { return succeed([&] { destroy(memory); }); }
hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned) { return hipMalloc(memory, bytes); }
hipError_t hipHostFree(void* memory) { return hipFree(memory); }
hipError_t hipHostRegister(void*, std::size_t, unsigned) { return succeed([] { ++live_objects; }); }
hipError_t hipHostUnregister(void*) { return succeed([] { --live_objects; }); }
hipError_t hipHostGetDevicePointer(void** seen, void* host, unsigned) { return give(seen, host); }
hipError_t hipModuleUnload(hipModule_t module) { return hipFree(module); }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) { return succeed([&] { create(stream); }); }
hipError_t hipStreamDestroy(hipStream_t stream) { return hipFree(stream); }
hipError_t hipStreamQuery(hipStream_t) { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned) { return hipSuccess; }
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return succeed([&] { create(event); }); }
hipError_t hipEventDestroy(hipEvent_t event) { return hipFree(event); }
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode) { return hipSuccess; }
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t* graph) { return succeed([&] { create(graph); }); }
hipError_t hipGraphDestroy(hipGraph_t graph) { return hipFree(graph); }
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* ready, hipGraph_t, unsigned long long) { return succeed([&] { create(ready); }); }
hipError_t hipGraphExecDestroy(hipGraphExec_t ready) { return hipFree(ready); }
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t) { return hipSuccess; }
// clang-format on

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
