#include "gpu/wave/stream.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "gpu/kernel_backend.h"
#include "gpu/simulator.h"
#include "gpu/wave/wave.h"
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
  // It has the shared memory of a GeForce card, which is less than the cards that Varve is timed on have.
  properties_ = {"lane simulator", 3, 99 << 10};
#endif
}

Stream::~Stream() = default;

// NOLINTBEGIN(readability-convert-member-functions-to-static): the interface is shared with real cards
ops::DeviceMemory Stream::memory() const {
  return {simulated_card.total_bytes - simulated_card.used_bytes, simulated_card.total_bytes};
}

ops::Buffer Stream::pin(std::span<std::byte> host) {
  if (std::ssize(host) > simulated_card.pinnable_bytes) return {};
  simulated_card.pinnable_bytes -= std::ssize(host);
  return {host.data(), [host](std::byte* /*seen*/) { simulated_card.pinnable_bytes += std::ssize(host); }};
}

// Kernels that are launched aside run at once, as all do.
void Stream::fork() {}
void Stream::join() {}

void Stream::follow(Stream& other) { other.finish(); }
// NOLINTEND(readability-convert-member-functions-to-static)

bool Stream::is_idle() {
  finish();
  return true;
}

void Stream::finish() {
  for (const auto& work : std::exchange(state_->held_back, {})) work();
}

ops::Buffer Stream::allocate(std::size_t bytes) {
  const auto size = static_cast<std::int64_t>(bytes);
  if (size > memory().free_bytes)
    throw Error("the simulated card is full", "take less", Error::Kind::kOutOfMemory);
  simulated_card.peak_bytes =
      std::max<std::int64_t>(simulated_card.peak_bytes, simulated_card.used_bytes += size);
  ops::Buffer buffer = allocate_pinned(bytes);
  buffer.get_deleter() = [size, free = buffer.get_deleter()](std::byte* at) {
    simulated_card.used_bytes -= size;
    free(at);
  };
  return buffer;
}

ops::Buffer Stream::allocate_pinned(std::size_t bytes) {
  if (state_->recording != nullptr) lanes::fail("memory was allocated during a recording");
  constexpr std::align_val_t kAlignment{256};
  auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment));
  std::memset(memory, 0xFF, bytes);
  return {memory, [](std::byte* at) { operator delete(at, kAlignment); }};
}

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  // Whoever reads the target too late or too early then gets a wrong answer.
  if (state_->role == Role::kLink) std::memset(to, 0xFF, bytes);
  state_->submit(
      [=] { std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to)); });
}

void Stream::enqueue(const Launch& shape, const std::function<void()>& thread) {
  const Grid& blocks = shape.blocks;
  if (shape.shared_bytes > properties_.shared_bytes || shape.threads % 32 != 0 || shape.threads > 1024 ||
      std::min({blocks.x, blocks.y, blocks.z, shape.threads}) < 1 || std::max(blocks.y, blocks.z) > 65535) {
    lanes::fail("a card would refuse this launch");
  }
  state_->submit([=] { lanes::run(shape, wave::kHardwareLanes, thread); });
}

std::function<void()> Stream::record(FunctionRef<void()> work) {
  State::Recording recording;
  const std::unique_ptr<State, void (*)(State*)> stop(state_.get(),
                                                      [](State* state) { state->recording = nullptr; });
  state_->recording = &recording;
  work();
  return [recording] {
    for (const auto& step : recording) step();
  };
}

}  // namespace VARVE_TARGET
}  // namespace varve::gpu
