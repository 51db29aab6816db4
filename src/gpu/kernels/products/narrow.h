#pragma once

#include <span>

#include "gpu/context.h"
#include "ops/linear.h"

namespace varve::gpu::VARVE_TARGET {

/// Whether these are one or two small matrices of floats, as a router's are.
bool are_narrow(std::span<const ops::Projection> projections);

/// Multiplies generated rows by such matrices.
void launch_narrow(Context& context, int rows, const float* input,
                   std::span<const ops::Projection> projections);

}  // namespace varve::gpu::VARVE_TARGET
