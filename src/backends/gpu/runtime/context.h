#pragma once

#include <array>
#include <cstdint>
#include <span>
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

  /// Takes back all scratch memory.
  void begin_op() {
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
  std::span<std::byte> lent_;
  std::size_t lent_taken_ = 0;
  std::vector<Slot> slots_;
  std::size_t taken_ = 0;
  int scratch_version_ = 0;
};

}  // namespace varve::gpu::VARVE_TARGET
