#pragma once

#include "backends/gpu/runtime/context.h"
#include "ops/experts.h"

namespace varve::gpu::VARVE_TARGET {

/// An ops::Route with its step's size. The experts' products may take it over.
struct RowRoutes {
  int rows = 0;
  ops::Route op;

  /// Writes the routing with a kernel of its own.
  void launch(Context& context) const;
};

}  // namespace varve::gpu::VARVE_TARGET
