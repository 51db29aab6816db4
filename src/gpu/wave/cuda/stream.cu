#include "gpu/wave/stream.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <string>
#include <unordered_set>

#include "gpu/backend.h"
#include "gpu/kernel_backend.h"
#include "varve/error.h"

namespace varve::gpu {
namespace {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, where the card can go on.
  const std::string cause = std::string("CUDA could not ") + action + ": " + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) {
    throw Error(cause, "close other programs that use the card, or try a smaller --context or --prefill",
                Error::Kind::kOutOfMemory);
  }
  throw Error(cause, "check the card and its driver with nvidia-smi, or use --device cpu",
              Error::Kind::kDevice);
}

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "read the card's properties");
  return properties;
}

}  // namespace

std::vector<Card> cards() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<Card> found;
  for (int index = 0; index < count; ++index) {
    const cudaDeviceProp properties = properties_of(index);
    found.push_back({properties.name, static_cast<std::int64_t>(properties.totalGlobalMem)});
  }
  return found;
}

std::unique_ptr<ops::Backend> make_backend(int index) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a card");
  if (index < 0 || index >= count) {
    throw Error(
        "there is no card cuda:" + std::to_string(index) + "; the driver offers " + std::to_string(count),
        "cards are numbered from cuda:0");
  }
  return VARVE_TARGET::make_kernel_backend(index);
}

namespace VARVE_TARGET {

struct Stream::State {
  int index = 0;
  bool overlaps_kernels = false;
  cudaStream_t stream = nullptr;
  std::unordered_set<const void*> prepared_kernels;

  /// The current card belongs to the calling thread, which may change between calls.
  void select() const { check(cudaSetDevice(index), "open the card"); }
};

Stream::Stream(int index) : state_(std::make_unique<State>()) {
  const cudaDeviceProp card = properties_of(index);
  properties_ = {card.name, card.multiProcessorCount, static_cast<int>(card.sharedMemPerBlockOptin)};
  state_->index = index;
  state_->overlaps_kernels = card.major >= 9;
  state_->select();
  check(cudaStreamCreateWithFlags(&state_->stream, cudaStreamNonBlocking), "create a stream");
}

Stream::~Stream() { cudaStreamDestroy(state_->stream); }

ops::DeviceMemory Stream::memory() const {
  std::size_t free = 0;
  std::size_t total = 0;
  state_->select();
  check(cudaMemGetInfo(&free, &total), "read the card's memory");
  return {static_cast<std::int64_t>(free), static_cast<std::int64_t>(total)};
}

ops::Buffer Stream::allocate(std::size_t bytes) {
  void* memory = nullptr;
  state_->select();
  check(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)),
        ("allocate " + std::to_string(bytes >> 20) + " MiB on the card").c_str());
  return {static_cast<std::byte*>(memory), cudaFree};
}

ops::Buffer Stream::allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  state_->select();
  check(cudaMallocHost(&memory, std::max<std::size_t>(bytes, 1)), "pin host memory");
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  state_->select();
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, state_->stream), "copy memory");
}

void Stream::enqueue(const Launch& shape, const void* kernel, const void* arguments) {
  state_->select();
  if (state_->prepared_kernels.insert(kernel).second) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, properties_.shared_bytes),
          "load a kernel");
    // Kernels can share a multiprocessor only if they split its cache and shared memory alike.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                               cudaSharedmemCarveoutMaxShared),
          "load a kernel");
  }
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = dim3(shape.blocks.x, shape.blocks.y, shape.blocks.z),
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shape.shared_bytes),
                                  .stream = state_->stream,
                                  .attrs = &overlap,
                                  .numAttrs = state_->overlaps_kernels ? 1U : 0U};
  void* list[] = {const_cast<void*>(arguments)};
  check(cudaLaunchKernelExC(&config, kernel, list), "start a kernel");
}

std::function<void()> Stream::record(FunctionRef<void()> work) {
  state_->select();
  check(cudaStreamBeginCapture(state_->stream, cudaStreamCaptureModeThreadLocal), "record a graph");
  cudaGraph_t graph = nullptr;
  try {
    work();
  } catch (...) {
    if (cudaStreamEndCapture(state_->stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  check(cudaStreamEndCapture(state_->stream, &graph), "record a graph");
  const std::shared_ptr<CUgraph_st> recorded(graph, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph), "prepare a graph");
  return [this, ready = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
    state_->select();
    check(cudaGraphLaunch(ready.get(), state_->stream), "start a graph");
  };
}

void Stream::finish() { check(cudaStreamSynchronize(state_->stream), "finish its work"); }

}  // namespace VARVE_TARGET
}  // namespace varve::gpu
