#include "ops/pinning.h"

#include <algorithm>
#include <format>

#include "platform/memory.h"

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
  bytes = std::max<std::size_t>(bytes, 1);
  std::byte* const memory = platform::allocate_pages(bytes, platform::Commit::kNow);
  if (memory == nullptr) {
    throw Error(std::format("the system refused {} MiB of memory", bytes >> 20), "close other programs",
                Error::Kind::kOutOfMemory);
  }
  return {memory, [bytes](std::byte* start) { platform::free_pages(start, bytes); }};
}

Buffer allocate_for_copies(Backend& backend, std::size_t bytes) {
  Buffer pinned = try_staging(backend, bytes);
  return pinned ? std::move(pinned) : allocate_pageable(bytes);
}

}  // namespace varve::ops
