#include "ops/pinning.h"

#include <format>
#include <new>

namespace varve::ops {

PinRefused::PinRefused(std::size_t bytes)
    : Error(std::format("the system refused to pin {} MiB of RAM for the GPU",
                        ceil_div<std::size_t>(bytes, 1 << 20)),
            "try a smaller --prefill. WSL2 allows less pinned memory than Linux does", Kind::kOutOfMemory) {}

Buffer try_staging(Backend& backend, std::size_t bytes) try {
  return backend.allocate_staging(bytes);
} catch (const PinRefused&) {
  return {};
}

Buffer allocate_pageable(std::size_t bytes) {
  auto* memory = new (std::nothrow) std::byte[bytes];
  if (memory == nullptr) {
    throw Error(std::format("the system refused {} MiB of memory", bytes >> 20), "close other programs",
                Error::Kind::kOutOfMemory);
  }
  return {memory, [](const std::byte* start) { delete[] start; }};
}

Buffer allocate_for_copies(Backend& backend, std::size_t bytes) {
  Buffer pinned = try_staging(backend, bytes);
  return pinned ? std::move(pinned) : allocate_pageable(bytes);
}

}  // namespace varve::ops
