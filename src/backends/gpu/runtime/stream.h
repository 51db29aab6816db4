// The host's side of a GPU. Each target defines these members.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "backends/gpu/target/launch.h"
#include "backends/gpu/target/target.h"
#include "base/function_ref.h"
#include "ops/backend.h"

namespace varve::gpu::VARVE_TARGET {

struct Properties {
  std::string name;
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that one block can have.

  /// The most with which two blocks share a multiprocessor. The GPU keeps 1 KiB for each.
  [[nodiscard]] int half_shared_bytes() const { return (shared_bytes - 1024) / 2; }
  /// A block that asks for this much has no other block of its kernel beside it.
  [[nodiscard]] int exclusive_shared_bytes() const { return half_shared_bytes() + 1024; }
};

/// A GPU, and one ordered queue of work on it.
class Stream {
 public:
  /// A GPU treats them alike. The simulator holds the copy stream's copies back until they are waited for.
  enum class Role : std::uint8_t { kOps, kLink };

  explicit Stream(int index, Role role = Role::kOps);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  [[nodiscard]] const Properties& properties() const { return properties_; }
  [[nodiscard]] ops::DeviceMemory memory() const;

  /// Freeing either waits for the work that is queued.
  ops::Buffer allocate(std::size_t bytes);
  ops::Buffer allocate_pinned(std::size_t bytes);
  /// See ops::CopyStream::pin.
  ops::Buffer pin(std::span<std::byte> host);

  /// Queues a copy in either direction.
  void copy(void* to, const void* from, std::size_t bytes);

  /// Queues a kernel, which takes one argument. It may start before the one ahead of it ends: see
  /// wave::await_inputs.
  template <class Arguments>
  void launch(void (*kernel)(Arguments), const Launch& shape,
              const std::type_identity_t<Arguments>& arguments) {
    ++epoch_;
#ifdef VARVE_SIMULATOR
    enqueue(shape, [=] { kernel(arguments); });
#else
    enqueue(shape, reinterpret_cast<const void*>(kernel), &arguments);
#endif
  }

  /// The most threads in a block of the kernel's code that the driver has loaded. The simulator gives 0.
  template <class Arguments>
  int most_threads(void (*kernel)(Arguments)) {
    return most_threads_of(reinterpret_cast<const void*>(kernel));
  }

  /// Kernels that are launched aside have a queue of their own. It follows what was queued here before the
  /// last `fork`, and nothing here waits for it until `join`.
  void fork();
  void join();

  /// Records what `work` queues, without running it. The result queues all of that again.
  std::function<void()> record(FunctionRef<void()> work);

  /// What is queued here from now on waits for all that is queued on `other` so far.
  void follow(Stream& other);
  /// ops::Backend::flush
  void flush();
  bool is_idle();
  void finish();
  /// ops::Backend::mark
  void mark();
  void await_mark();

  /// Counts the calls after which the GPU's memory may hold something else: launches, copies, waits and
  /// replays. The start and the end of a recording count too.
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }

 private:
#ifdef VARVE_SIMULATOR
  void enqueue(const Launch& shape, const std::function<void()>& thread);
#else
  void enqueue(const Launch& shape, const void* kernel, const void* arguments);
#endif
  int most_threads_of(const void* kernel);

  struct State;
  Properties properties_;
  std::uint64_t epoch_ = 0;
  std::unique_ptr<State> state_;
};

}  // namespace varve::gpu::VARVE_TARGET
