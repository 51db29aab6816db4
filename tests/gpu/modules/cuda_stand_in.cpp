// Stands in for NVIDIA's driver. It has a GPU for each architecture in IDLE_CUDA_GPUS, such as sm_86, and
// claims the version in IDLE_CUDA_VERSION. IDLE_PTX_VERSION makes it claim that the kernels came from older
// PTX. Like the real one, it needs cuInit, and a context on the calling thread.
#include <cuda.h>

#include <cstring>

#include "idle_gpus.h"

namespace {

constexpr int kSharedBytesWithoutAsking = 48 << 10;
constexpr std::uint32_t kFatBinaryMagic = 0xBA55ED50;

struct Context {
  std::atomic<int> users;
  int capability = 0;
};

bool is_initialised = false;
Context contexts[8];
thread_local const Context* current = nullptr;

std::vector<std::string> gpus() { return gpus_in("IDLE_CUDA_GPUS"); }
int capability_of(CUdevice device) { return std::stoi(gpus().at(device).substr(3)); }
int shared_bytes_of(int capability) { return capability == 75 ? 64 << 10 : 99 << 10; }

template <class Work>
CUresult in_context(const Work& work) {
  if (current == nullptr || current->users == 0) return CUDA_ERROR_INVALID_CONTEXT;
  work();
  return CUDA_SUCCESS;
}

CUresult in_context() {
  return in_context([] {});
}

template <class T, class Value>
CUresult give(T* to, Value value) {
  *to = static_cast<T>(value);
  return CUDA_SUCCESS;
}

Function& function_at(CUfunction handle) { return *reinterpret_cast<Function*>(handle); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuDriverGetVersion(int* version) {
  const char* const claimed = std::getenv("IDLE_CUDA_VERSION");
  return give(version, claimed != nullptr ? std::stoi(claimed) : CUDA_VERSION);
}

CUresult cuGetErrorString(CUresult status, const char** text) {
  if (status == CUDA_ERROR_NO_DEVICE) return give(text, "no CUDA-capable device is detected");
  return give(text, status == CUDA_ERROR_INVALID_CONTEXT ? "invalid device context" : "another error");
}

CUresult cuInit(unsigned) {
  is_initialised = !gpus().empty();
  return is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int* count) {
  return is_initialised ? give(count, gpus().size()) : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  return is_initialised ? give(device, index) : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice) {
  std::snprintf(name, room, "Idle");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) { return give(bytes, kGpuBytes); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return give(value, capability_of(device) / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return give(value, capability_of(device) % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return give(value, 28);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return give(value, shared_bytes_of(capability_of(device)));
    default:
      return give(value, 0);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ++live_objects;
  ++contexts[device].users;
  contexts[device].capability = capability_of(device);
  return give(context, reinterpret_cast<CUcontext>(&contexts[device]));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  --live_objects;
  --contexts[device].users;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, reinterpret_cast<Context*>(context)); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (*static_cast<const std::uint32_t*>(image) != kFatBinaryMagic) return CUDA_ERROR_INVALID_IMAGE;
  return in_context([&] { create(module); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* symbol) {
  return in_context(
      [&] { *function = reinterpret_cast<CUfunction>(new Function{symbol, kSharedBytesWithoutAsking}); });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return in_context();
  if (value > shared_bytes_of(current->capability)) return CUDA_ERROR_INVALID_VALUE;
  return give(&function_at(function).shared_bytes, value);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  const char* const claimed = std::getenv("IDLE_PTX_VERSION");
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    return in_context([&] { *value = current->capability == 90 ? 1024 : 32; });
  return in_context([&] { *value = claimed != nullptr ? std::stoi(claimed) : current->capability; });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void**) {
  const unsigned threads = config->blockDimX * config->blockDimY * config->blockDimZ;
  if (static_cast<int>(config->sharedMemBytes) > function_at(function).shared_bytes || threads == 0 ||
      threads > 1024 || config->gridDimX * config->gridDimY * config->gridDimZ == 0 ||
      config->hStream == nullptr || arguments[0] == nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return in_context([&] { function_at(function).start(config->numAttrs > 0); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream) {
  return in_context([&] { std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes); });
}

// clang-format off
CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) { return in_context([&] { *free = *total = kGpuBytes; }); }
CUresult cuMemAlloc(CUdeviceptr* memory, std::size_t bytes) { return in_context([&] { create(memory, bytes); }); }
CUresult cuMemFree(CUdeviceptr memory) { return in_context([&] { destroy(memory); }); }
CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned) { return in_context([&] { create(memory, bytes); }); }
CUresult cuMemFreeHost(void* memory) { return in_context([&] { destroy(memory); }); }
CUresult cuMemHostRegister(void*, std::size_t, unsigned) { return in_context([] { ++live_objects; }); }
CUresult cuMemHostUnregister(void*) { return in_context([] { --live_objects; }); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* seen, void* host, unsigned) { return give(seen, reinterpret_cast<CUdeviceptr>(host)); }
CUresult cuModuleUnload(CUmodule module) { return in_context([&] { destroy(module); }); }
CUresult cuStreamCreate(CUstream* stream, unsigned) { return in_context([&] { create(stream); }); }
CUresult cuStreamDestroy(CUstream stream) { return in_context([&] { destroy(stream); }); }
CUresult cuStreamQuery(CUstream) { return in_context(); }
CUresult cuStreamSynchronize(CUstream) { return in_context(); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return in_context(); }
CUresult cuEventCreate(CUevent* event, unsigned) { return in_context([&] { create(event); }); }
CUresult cuEventDestroy(CUevent event) { return in_context([&] { destroy(event); }); }
CUresult cuEventSynchronize(CUevent) { return in_context(); }
CUresult cuEventRecord(CUevent, CUstream) { return in_context(); }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return in_context(); }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) { return in_context([&] { create(graph); }); }
CUresult cuGraphDestroy(CUgraph graph) { return in_context([&] { destroy(graph); }); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph, unsigned long long) { return in_context([&] { create(ready); }); }
CUresult cuGraphExecDestroy(CUgraphExec ready) { return in_context([&] { destroy(ready); }); }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return in_context(); }
// clang-format on

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
