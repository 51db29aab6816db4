#pragma once

#include <memory>

#include "gpu/wave/target.h"
#include "ops/backend.h"

namespace varve::gpu::VARVE_TARGET {

/// The back end that runs gpu/kernels on this target.
std::unique_ptr<ops::Backend> make_kernel_backend(int card);

}  // namespace varve::gpu::VARVE_TARGET
