#pragma once

#include <any>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "backends/gpu/runtime/stream.h"
#include "quant/type.h"

namespace varve::gpu::VARVE_TARGET {

/// What an op's launcher works with.
class Context {
 public:
  explicit Context(int gpu);

  Stream stream;
  /// The multiprocessors that are left to kernels which copy from the host, while those run.
  int reserved_multiprocessors = 0;

  [[nodiscard]] int free_multiprocessors() const {
    return stream.properties().multiprocessors - reserved_multiprocessors;
  }

  /// A code book on the GPU.
  [[nodiscard]] std::span<const std::uint32_t> code_book(quant::Type type) const {
    return books_[static_cast<std::size_t>(type)];
  }

  /// Finishes the last op, and takes back all scratch memory.
  void begin_op() {
    launch_deferred();
    taken_ = 0;
    lent_taken_ = 0;
  }

  /// Backend::lend_scratch
  void lend(std::span<std::byte> memory) { lent_ = memory; }

  /// An array that lasts until the op ends, not cleared. Beyond what was lent, memory grows to the largest
  /// need and is then reused.
  template <class T>
  T* scratch(std::int64_t count) {
    return reinterpret_cast<T*>(take(count * sizeof(T)));
  }

  /// Room for a second form of an op's output, which the next kernel must write along with it. It is null if
  /// that would take too much.
  std::byte* offer_copy(const void* output, std::int64_t bytes) {
    if (bytes > kMostCopyBytes) return nullptr;
    copy_ = {output, bytes, stream.epoch() + 1};
    return copy_memory_.get();
  }

  /// That form of `values`, if the last kernel wrote it and nothing has happened since; else null.
  [[nodiscard]] const std::byte* copy_of(const void* values, std::int64_t bytes) const {
    const bool is_current = copy_.output == values && copy_.bytes == bytes && copy_.epoch == stream.epoch();
    return is_current ? copy_memory_.get() : nullptr;
  }

  /// Ends an op with `work.launch(*this)`. In a graph that call is put off, since the next op may do the work
  /// in its own kernels: see `launch_merged`.
  template <class Work>
  void defer(const Work& work) {
    if (!is_in_graph_) return work.launch(*this);
    deferred_ = work;
    launcher_ = [](Context& context, const std::any& held) { std::any_cast<Work>(held).launch(context); };
  }

  /// Hands the deferred work to the caller, if it is of this type and `suits(work)`.
  template <class Work, class Suits>
  std::optional<Work> take_deferred(const Suits& suits) {
    const Work* work = std::any_cast<Work>(&deferred_);
    if (work == nullptr || !suits(*work)) return std::nullopt;
    return std::any_cast<Work>(std::exchange(deferred_, {}));
  }

  /// Call this before anything else is queued.
  void launch_deferred() {
    if (deferred_.has_value()) launcher_(*this, std::exchange(deferred_, {}));
  }

  /// Calls the work of a Backend::replay, and leaves nothing deferred.
  void queue_graph(FunctionRef<void()> work);
  [[nodiscard]] bool is_in_graph() const { return is_in_graph_; }

  /// Changes whenever scratch memory moves, which outdates recordings.
  [[nodiscard]] int scratch_version() const { return scratch_version_; }

 private:
  struct Slot {
    ops::Buffer memory;
    std::size_t bytes = 0;
  };

  struct Copy {
    const void* output = nullptr;
    std::int64_t bytes = 0;
    std::uint64_t epoch = 0;
  };
  static constexpr std::int64_t kMostCopyBytes = 640 << 10;

  std::byte* take(std::size_t bytes);

  std::vector<ops::Buffer> book_memory_;
  std::array<std::span<const std::uint32_t>, 64> books_;
  ops::Buffer copy_memory_;
  Copy copy_;
  bool is_in_graph_ = false;
  std::any deferred_;
  void (*launcher_)(Context&, const std::any&) = nullptr;
  std::span<std::byte> lent_;
  std::size_t lent_taken_ = 0;
  std::vector<Slot> slots_;
  std::size_t taken_ = 0;
  int scratch_version_ = 0;
};

}  // namespace varve::gpu::VARVE_TARGET
