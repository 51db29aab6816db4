#pragma once

#include <span>

#include "gpu/context.h"
#include "gpu/kernels/products/input.h"
#include "ops/linear.h"

namespace varve::gpu::VARVE_TARGET {

/// Which matrices of a stack each row takes. These products have the bits of ops/exact_expert.h.
struct Picks {
  const std::int32_t* matrices =
      nullptr;  ///< [rows, slots]. A negative one is skipped, and its output is not written.
  int slots = 1;
  const std::int32_t* input_rows = nullptr;  ///< Which row of the input each row reads, if not its own.
};

/// One matrix times each generated row; or, with `picks`, each of a row's experts times it.
struct Matvec {
  ops::Matrix weights;
  Input input;              ///< [rows, columns], or [rows, slots, columns] if `follows_experts`
  float* output = nullptr;  ///< [rows, slots, weights.rows]
  Picks picks;
  /// The input is the experts' own output. So the picks are older than the last kernel, and weights are
  /// fetched early.
  bool follows_experts = false;
};

/// Runs up to Linear::kMaxProjections products, of any types, as one kernel. Absent matrices are skipped.
void launch_matvecs(Context& context, int rows, std::span<const Matvec> products);

}  // namespace varve::gpu::VARVE_TARGET
