// One interface to the GPU drivers of both makers.
#pragma once

#include <cstddef>
#include <string>

#include "backends/gpu/driver/gpu.h"
#include "backends/gpu/target/launch.h"
#include "varve/error.h"

namespace varve::gpu {

/// Any thread may call a driver. It must first `select` the GPU that the call concerns.
class Driver {
 public:
  using Handle = void*;
  using Status = int;

  // CUDA and HIP number these alike.
  static constexpr Status kSuccess = 0;
  static constexpr Status kOutOfMemory = 2;
  static constexpr Status kNotReady = 600;
  static constexpr unsigned kNonBlockingStream = 1;
  static constexpr unsigned kEventWithoutTiming = 2;
  static constexpr unsigned kMappedPin = 2;
  static constexpr int kThreadLocalCapture = 1;

  /// The functions that CUDA and HIP both have, with the same arguments.
  struct Calls {
    Status (*memory_info)(std::size_t* free, std::size_t* total);
    Status (*allocate)(void** memory, std::size_t bytes);
    Status (*free)(void* memory);
    Status (*allocate_pinned)(void** memory, std::size_t bytes, unsigned flags);
    Status (*free_pinned)(void* memory);
    Status (*pin)(void* host, std::size_t bytes, unsigned flags);
    Status (*pinned_address)(void** seen, void* host, unsigned flags);
    Status (*unpin)(void* host);

    Status (*create_stream)(Handle* stream, unsigned flags);
    Status (*query_stream)(Handle stream);
    Status (*finish_stream)(Handle stream);
    Status (*destroy_stream)(Handle stream);
    Status (*create_event)(Handle* event, unsigned flags);
    Status (*record_event)(Handle event, Handle stream);
    Status (*await_event)(Handle stream, Handle event, unsigned flags);
    Status (*finish_event)(Handle event);
    Status (*destroy_event)(Handle event);

    Status (*begin_capture)(Handle stream, int mode);
    Status (*end_capture)(Handle stream, Handle* graph);
    Status (*destroy_graph)(Handle graph);
    Status (*instantiate_graph)(Handle* executable, Handle graph, unsigned long long flags);
    Status (*launch_graph)(Handle executable, Handle stream);
    Status (*destroy_executable)(Handle executable);
  };

  struct Kernel {
    const void* function = nullptr;
    /// Whether its code waits for its inputs, so that it may start before the kernel ahead of it ends.
    bool starts_early = false;
    int most_threads = 0;  ///< In a block. Only CUDA's driver tells.
  };

  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// Throws the reason if the driver offers no GPU.
  virtual int count_gpus() = 0;
  virtual Gpu describe(int gpu) = 0;

  /// Makes a GPU the calling thread's, and opens it if it is not open.
  virtual Status select(int gpu) = 0;
  /// Frees all that the driver keeps for this process on a GPU that has been opened.
  virtual void close(int gpu) = 0;

  /// `kernel` is the address of the kernel's function on the host.
  virtual Kernel prepare(const Gpu& gpu, const void* kernel, const Launch& shape) = 0;
  virtual Status launch(const Kernel& kernel, const Launch& shape, Handle stream, void* argument) = 0;
  virtual Status copy(void* to, const void* from, std::size_t bytes, Handle stream) = 0;

  /// Unless the status is a success, throws an error that says that the driver could not do `action`.
  void check(Status status, const char* action) const;

  Calls calls{};
  unsigned pinned_flags = 0;  ///< With these, the host and a running kernel see each other's writes.

 protected:
  /// `monitor` is the maker's tool for looking at a GPU.
  Driver(const char* title, const char* monitor) : title_(title), monitor_(monitor) {}

  [[nodiscard]] virtual const char* explain(Status status) const = 0;

 private:
  std::string title_;
  std::string monitor_;
};

/// Points one of Driver::Calls at a maker's function, whose handles and enumerations have types of their own.
template <class... Ours, class Result, class... Theirs>
void assign(Driver::Status (*&call)(Ours...), Result (*function)(Theirs...)) {
  static_assert(sizeof(Result) == sizeof(Driver::Status) && ((sizeof(Ours) == sizeof(Theirs)) && ...));
  call = reinterpret_cast<Driver::Status (*)(Ours...)>(reinterpret_cast<void (*)()>(function));
}

/// Formats an address as Linux's folders of PCI devices have it.
std::string pci_address(int domain, int bus, int device);

}  // namespace varve::gpu
