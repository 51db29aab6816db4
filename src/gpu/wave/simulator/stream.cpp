#include "gpu/wave/stream.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "gpu/kernel_backend.h"
#include "gpu/simulator.h"
#include "gpu/wave/wave.h"

namespace varve::gpu {

#ifndef VARVE_AMD
std::unique_ptr<ops::Backend> make_simulator() { return VARVE_TARGET::make_kernel_backend(0); }
#endif

namespace VARVE_TARGET {

struct Stream::State {
  using Recording = std::vector<std::function<void()>>;
  Recording* recording = nullptr;

  void submit(const std::function<void()>& work) const {
    recording != nullptr ? recording->push_back(work) : work();
  }
};

Stream::Stream(int /*index*/) : state_(std::make_unique<State>()) {
#ifdef VARVE_AMD
  properties_ = {"lane simulator as gfx" + std::to_string(VARVE_AMD), 3, 64 << 10};
#else
  // It has the shared memory of a GeForce card, which is less than the cards that Varve is timed on have.
  properties_ = {"lane simulator", 3, 99 << 10};
#endif
}

Stream::~Stream() = default;

// NOLINTBEGIN(readability-convert-member-functions-to-static): the interface is shared with real cards
ops::DeviceMemory Stream::memory() const { return {std::int64_t{16} << 30, std::int64_t{16} << 30}; }

void Stream::finish() {}
// NOLINTEND(readability-convert-member-functions-to-static)

ops::Buffer Stream::allocate(std::size_t bytes) {
  if (state_->recording != nullptr) lanes::fail("memory was allocated during a recording");
  constexpr std::align_val_t kAlignment{256};
  auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment));
  std::memset(memory, 0xFF, bytes);
  return {memory, [](std::byte* at) { operator delete(at, kAlignment); }};
}

ops::Buffer Stream::allocate_pinned(std::size_t bytes) { return allocate(bytes); }

void Stream::copy(void* to, const void* from, std::size_t bytes) {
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
