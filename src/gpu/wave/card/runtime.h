// One name for what CUDA's and HIP's runtimes both have.
#pragma once

#include <string>
#include <tuple>

#include "varve/error.h"

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define VARVE_RUNTIME(name) hip##name
#else
#include <cuda_runtime.h>
#define VARVE_RUNTIME(name) cuda##name
#endif

namespace varve::gpu::runtime {

using Status = VARVE_RUNTIME(Error_t);

#ifdef __HIP_PLATFORM_AMD__
constexpr const char* kName = "hip";
constexpr const char* kTitle = "HIP";
constexpr const char* kMonitor = "rocminfo";
constexpr Status kOutOfMemory = hipErrorOutOfMemory;
using CardProperties = hipDeviceProp_t;
inline Status allocate_pinned(void** memory, std::size_t bytes) {
  return hipHostMalloc(memory, bytes, hipHostMallocCoherent);
}
inline Status free_pinned(void* memory) { return hipHostFree(memory); }
#else
constexpr const char* kName = "cuda";
constexpr const char* kTitle = "CUDA";
constexpr const char* kMonitor = "nvidia-smi";
constexpr Status kOutOfMemory = cudaErrorMemoryAllocation;
using CardProperties = cudaDeviceProp;
inline Status allocate_pinned(void** memory, std::size_t bytes) { return cudaMallocHost(memory, bytes); }
inline Status free_pinned(void* memory) { return cudaFreeHost(memory); }
#endif

inline void check(Status status, const char* action) {
  if (status == VARVE_RUNTIME(Success)) return;
  std::ignore = VARVE_RUNTIME(GetLastError)();  // Clears the error, where the card can go on.
  const std::string cause =
      std::string(kTitle) + " could not " + action + ": " + VARVE_RUNTIME(GetErrorString)(status);
  if (status == kOutOfMemory) {
    throw Error(cause, "close other programs that use the card, or try a smaller --context or --prefill",
                Error::Kind::kOutOfMemory);
  }
  throw Error(cause, std::string("check the card and its driver with ") + kMonitor + ", or use --device cpu",
              Error::Kind::kDevice);
}

inline CardProperties properties_of(int index) {
  CardProperties properties{};
  check(VARVE_RUNTIME(GetDeviceProperties)(&properties, index), "read the card's properties");
  return properties;
}

}  // namespace varve::gpu::runtime
