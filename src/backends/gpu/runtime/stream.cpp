#include "backends/gpu/runtime/stream.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "backends/gpu/driver/makers.h"
#include "ops/pinning.h"
#include "platform/desktop.h"

namespace varve::gpu::VARVE_TARGET {

struct Stream::State {
#ifdef VARVE_AMD
  Driver& driver = hip_driver();
#else
  Driver& driver = cuda_driver();
#endif
  Gpu gpu;
  std::shared_ptr<void> stream;
  std::shared_ptr<void> aside;
  std::shared_ptr<void> ordering;
  std::shared_ptr<void> mark;
  bool is_forked = false;
  bool last_ends_first = false;
  std::unordered_map<const void*, Driver::Kernel> kernels;

  /// Returns the driver, with this GPU selected. That choice belongs to the calling thread, which may change
  /// between calls.
  [[nodiscard]] Driver& selected() const {
    driver.check(driver.select(gpu.index), "open the GPU");
    return driver;
  }

  [[nodiscard]] const Driver::Calls& calls() const { return selected().calls; }

  /// Returns a deleter that any thread may call, even after this stream is gone.
  [[nodiscard]] auto deleter(Driver::Status (*destroy)(void*)) const {
    return [driver = &driver, index = gpu.index, destroy](void* handle) {
      if (driver->select(index) == Driver::kSuccess) std::ignore = destroy(handle);
    };
  }

  [[nodiscard]] std::shared_ptr<void> create_stream() const {
    Driver::Handle created = nullptr;
    driver.check(calls().create_stream(&created, Driver::kNonBlockingStream), "create a stream");
    return {created, deleter(driver.calls.destroy_stream)};
  }

  const Driver::Kernel& prepared(const void* kernel, const Launch& shape) {
    auto found = kernels.find(kernel);
    if (found == kernels.end()) found = kernels.emplace(kernel, selected().prepare(gpu, kernel, shape)).first;
    return found->second;
  }

  /// Creates the event on its first use.
  void record(std::shared_ptr<void>& event, const std::shared_ptr<void>& queue) const {
    if (!event) {
      Driver::Handle created = nullptr;
      driver.check(calls().create_event(&created, Driver::kEventWithoutTiming), "create an event");
      event.reset(created, deleter(driver.calls.destroy_event));
    }
    driver.check(calls().record_event(event.get(), queue.get()), "order its queues");
  }

  void order(const std::shared_ptr<void>& first, const std::shared_ptr<void>& second) {
    record(ordering, first);
    driver.check(driver.calls.await_event(second.get(), ordering.get(), 0), "order its queues");
  }
};

Stream::Stream(int index, Role /*role*/) : state_(std::make_unique<State>()) {
  const Gpu& gpu = state_->gpu = state_->driver.describe(index);
  properties_ = {gpu.name, gpu.multiprocessors, gpu.shared_bytes};
  state_->stream = state_->create_stream();
  state_->aside = state_->create_stream();
}

Stream::~Stream() = default;

ops::DeviceMemory Stream::memory() const {
  std::size_t free = 0;
  std::size_t total = 0;
  state_->driver.check(state_->calls().memory_info(&free, &total), "read the GPU's memory");
  const auto bytes = static_cast<std::int64_t>(free);
  return {std::min(bytes, platform::video_memory_left(state_->gpu.adapter).value_or(bytes)),
          static_cast<std::int64_t>(total)};
}

ops::Buffer Stream::allocate(std::size_t bytes) {
  void* memory = nullptr;
  state_->driver.check(state_->calls().allocate(&memory, std::max<std::size_t>(bytes, 1)),
                       ("allocate " + std::to_string(bytes >> 20) + " MiB on the GPU").c_str());
  return {static_cast<std::byte*>(memory), state_->deleter(state_->driver.calls.free)};
}

ops::Buffer Stream::allocate_pinned(std::size_t bytes) {
  const Driver& driver = state_->driver;
  void* memory = nullptr;
  const Driver::Status status =
      state_->calls().allocate_pinned(&memory, std::max<std::size_t>(bytes, 1), driver.pinned_flags);
  if (status == Driver::kOutOfMemory) throw ops::PinRefused(bytes);
  driver.check(status, "pin host memory");
  return {static_cast<std::byte*>(memory), state_->deleter(driver.calls.free_pinned)};
}

ops::Buffer Stream::pin(std::span<std::byte> host) {
  const Driver::Calls& calls = state_->calls();
  if (calls.pin(host.data(), host.size(), Driver::kMappedPin) != Driver::kSuccess) return {};
  const auto unpin = [release = state_->deleter(calls.unpin), start = host.data()](std::byte* /*seen*/) {
    release(start);
  };
  void* seen = nullptr;
  const Driver::Status status = calls.pinned_address(&seen, host.data(), 0);
  if (status != Driver::kSuccess) unpin(nullptr);
  state_->driver.check(status, "map host memory");
  return {static_cast<std::byte*>(seen), unpin};
}

void Stream::copy(void* to, const void* from, std::size_t bytes) {
  ++epoch_;
  Driver& driver = state_->selected();
  driver.check(driver.copy(to, from, bytes, state_->stream.get()), "copy memory");
}

void Stream::enqueue(const Launch& shape, const void* kernel, const void* arguments) {
  Driver& driver = state_->selected();
  Driver::Kernel prepared = state_->prepared(kernel, shape);
  if (std::exchange(state_->last_ends_first, shape.ends_first)) prepared.starts_early = false;
  driver.check(driver.launch(prepared, shape, (shape.is_aside ? state_->aside : state_->stream).get(),
                             const_cast<void*>(arguments)),
               "start a kernel");
}

int Stream::most_threads_of(const void* kernel) { return state_->prepared(kernel, {}).most_threads; }

std::function<void()> Stream::record(FunctionRef<void()> work) {
  const Driver& driver = state_->selected();
  const Driver::Calls& calls = driver.calls;
  const Driver::Handle stream = state_->stream.get();
  driver.check(calls.begin_capture(stream, Driver::kThreadLocalCapture), "record a graph");
  Driver::Handle graph = nullptr;
  try {
    ++epoch_;
    work();
    ++epoch_;
  } catch (...) {
    state_->is_forked = false;
    if (calls.end_capture(stream, &graph) == Driver::kSuccess) std::ignore = calls.destroy_graph(graph);
    throw;
  }
  driver.check(calls.end_capture(stream, &graph), "record a graph");
  const std::shared_ptr<void> recorded(graph, calls.destroy_graph);
  Driver::Handle executable = nullptr;
  driver.check(calls.instantiate_graph(&executable, graph, 0), "prepare a graph");
  return [this, ready = std::shared_ptr<void>(executable, state_->deleter(calls.destroy_executable))] {
    ++epoch_;
    state_->driver.check(state_->calls().launch_graph(ready.get(), state_->stream.get()), "start a graph");
  };
}

void Stream::fork() {
  state_->order(state_->stream, state_->aside);
  state_->is_forked = true;
}

void Stream::join() {
  if (std::exchange(state_->is_forked, false)) state_->order(state_->aside, state_->stream);
}

void Stream::follow(Stream& other) {
  ++epoch_;
  state_->order(other.state_->stream, state_->stream);
}

// The drivers have no call for this, but a query submits what they have batched.
void Stream::flush() { is_idle(); }

bool Stream::is_idle() {
  const Driver::Status status = state_->calls().query_stream(state_->stream.get());
  if (status == Driver::kNotReady) return false;
  state_->driver.check(status, "finish its work");
  return true;
}

void Stream::mark() { state_->record(state_->mark, state_->stream); }

void Stream::await_mark() {
  state_->driver.check(state_->calls().finish_event(state_->mark.get()), "finish its work");
}

void Stream::finish() {
  ++epoch_;
  join();
  state_->driver.check(state_->calls().finish_stream(state_->stream.get()), "finish its work");
}

}  // namespace varve::gpu::VARVE_TARGET
