#pragma once

#include <memory>

#include "ops/backend.h"

namespace varve::gpu {

/// The GPU back end with its kernels run on the CPU, a fiber for each lane. For tests.
std::unique_ptr<ops::Backend> make_simulator();

}  // namespace varve::gpu
