// Windows and WSL2 limit the memory that a process may pin, on some machines to less than 1 GiB.
#pragma once

#include "ops/backend.h"
#include "varve/error.h"

namespace varve::ops {

/// Code that pins all it can leaves this much of the quota, since the driver pins memory too.
constexpr std::int64_t kPinHeadroom = 32 << 20;

/// Only whole pages of the system can be pinned.
constexpr std::int64_t kPinPageBytes = 4096;

class PinRefused : public Error {
 public:
  explicit PinRefused(std::size_t bytes);
};

/// Calls Backend::allocate_staging, and returns null if the system refuses to pin that much.
Buffer try_staging(Backend& backend, std::size_t bytes);

/// Allocates whole pages that are not pinned. Copies to and from it are slower, and kernels cannot reach it.
Buffer allocate_pageable(std::size_t bytes);

/// Allocates memory that serves only for copies: staging memory if there is any, and else pageable memory.
Buffer allocate_for_copies(Backend& backend, std::size_t bytes);

}  // namespace varve::ops
