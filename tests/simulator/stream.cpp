#include "backends/gpu/runtime/stream.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "backends/gpu/kernel_backend.h"
#include "backends/gpu/wave/wave.h"
#include "ops/pinning.h"
#include "simulator/host_cache.h"
#include "simulator/simulator.h"
#include "varve/error.h"

namespace varve::gpu {

#ifndef VARVE_AMD
std::unique_ptr<ops::Backend> make_simulator() { return VARVE_TARGET::make_kernel_backend(0); }
#endif

namespace VARVE_TARGET {

struct Stream::State {
  using Recording = std::vector<std::function<void()>>;
  Recording* recording = nullptr;
  Role role = Role::kOps;
  Recording held_back;
  int unflushed = 0;

  void await_flush() {
    if (recording != nullptr) return;
    ++unflushed;
    ++simulated_gpu.unflushed;
  }

  /// Memory with every bit set. `give_back` is called as it is freed.
  [[nodiscard]] ops::Buffer allocate(std::size_t bytes,
                                     const std::function<void(std::byte*)>& give_back) const {
    if (recording != nullptr) lanes::fail("memory was allocated during a recording");
    constexpr std::align_val_t kAlignment{256};
    auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment));
    std::memset(memory, 0xFF, bytes);
    return {memory, [give_back](std::byte* at) {
              give_back(at);
              operator delete(at, kAlignment);
            }};
  }

  void submit(const std::function<void()>& work) {
    if (role == Role::kLink) return held_back.push_back(work);
    recording != nullptr ? recording->push_back(work) : work();
  }
};

Stream::Stream(int /*index*/, Role role) : state_(std::make_unique<State>()) {
  state_->role = role;
#ifdef VARVE_AMD
  properties_ = {"lane simulator as gfx" + std::to_string(VARVE_AMD), 3, 64 << 10};
#else
  // It has the shared memory of a GeForce GPU, which is less than the GPUs that Varve is timed on have.
  properties_ = {"lane simulator", 3, 99 << 10};
#endif
}

Stream::~Stream() { simulated_gpu.unflushed -= state_->unflushed; }

// NOLINTBEGIN(readability-convert-member-functions-to-static): the interface is shared with real GPUs
ops::DeviceMemory Stream::memory() const {
  return {simulated_gpu.total_bytes - simulated_gpu.used_bytes, simulated_gpu.total_bytes};
}

ops::Buffer Stream::pin(std::span<std::byte> host) {
  if (simulated_gpu.refuses_links_pins || std::ssize(host) > simulated_gpu.pinnable_bytes) return {};
  simulated_gpu.pinnable_bytes -= std::ssize(host);
  return {host.data(), [host](std::byte* /*seen*/) { simulated_gpu.pinnable_bytes += std::ssize(host); }};
}

// Kernels that are launched aside run at once, as all do.
void Stream::fork() {}
void Stream::join() {}
void Stream::mark() {}
void Stream::await_mark() {}

void Stream::follow(Stream& other) {
  ++epoch_;
  for (const auto& work : std::exchange(other.state_->held_back, {})) work();
}
// NOLINTEND(readability-convert-member-functions-to-static)

void Stream::flush() {
  if (state_->recording != nullptr) lanes::fail("a stream was flushed during a recording");
  simulated_gpu.unflushed -= std::exchange(state_->unflushed, 0);
}

bool Stream::is_idle() {
  flush();
  finish();
  return true;
}

void Stream::finish() {
  simulated_gpu.flushed_by_waits += state_->unflushed;
  flush();
  follow(*this);
}

ops::Buffer Stream::allocate(std::size_t bytes) {
  const auto size = static_cast<std::int64_t>(bytes);
  if (size > memory().free_bytes)
    throw Error("the simulated GPU is full", "take less", Error::Kind::kOutOfMemory);
  simulated_gpu.peak_bytes =
      std::max<std::int64_t>(simulated_gpu.peak_bytes, simulated_gpu.used_bytes += size);
  return state_->allocate(bytes, [size](std::byte* /*at*/) { simulated_gpu.used_bytes -= size; });
}

ops::Buffer Stream::allocate_pinned(std::size_t bytes) {
  const auto size = static_cast<std::int64_t>(bytes);
  if (size > simulated_gpu.pinnable_bytes) throw ops::PinRefused(bytes);
  simulated_gpu.pinnable_bytes -= size;
  const bool is_cached = simulated_gpu.caches_host_memory;
  ops::Buffer buffer = state_->allocate(bytes, [size, is_cached](std::byte* at) {
    simulated_gpu.pinnable_bytes += size;
    if (is_cached) lanes::host_cache.forget(at);
  });
  if (is_cached) lanes::host_cache.watch({buffer.get(), bytes});
  return buffer;
}

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  ++epoch_;
  // Whoever reads the target too late or too early then gets a wrong answer.
  if (state_->role == Role::kLink) {
    std::memset(to, 0xFF, bytes);
    state_->await_flush();
  }
  state_->submit(
      [=] { std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to)); });
}

void Stream::enqueue(const Launch& shape, const std::function<void()>& thread) {
  const Grid& blocks = shape.blocks;
  if (shape.shared_bytes > properties_.shared_bytes || shape.threads % 32 != 0 || shape.threads > 1024 ||
      std::min({blocks.x, blocks.y, blocks.z, shape.threads}) < 1 || std::max(blocks.y, blocks.z) > 65535) {
    lanes::fail("a GPU would refuse this launch");
  }
  state_->await_flush();
  state_->submit([=] { lanes::host_cache.run([&] { lanes::run(shape, wave::kHardwareLanes, thread); }); });
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
int Stream::most_threads_of(const void* /*kernel*/) { return 0; }

std::function<void()> Stream::record(FunctionRef<void()> work) {
  State::Recording recording;
  const std::unique_ptr<State, void (*)(State*)> stop(state_.get(),
                                                      [](State* state) { state->recording = nullptr; });
  state_->recording = &recording;
  ++epoch_;
  work();
  ++epoch_;
  return [this, recording] {
    ++epoch_;
    state_->await_flush();
    for (const auto& step : recording) step();
  };
}

}  // namespace VARVE_TARGET
}  // namespace varve::gpu
