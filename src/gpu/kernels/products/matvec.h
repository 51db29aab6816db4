#pragma once

#include <span>

#include "gpu/context.h"
#include "gpu/kernels/products/input.h"
#include "ops/linear.h"

namespace varve::gpu::VARVE_TARGET {

/// One matrix times each generated row; or, with `ids`, each of a row's experts times it.
struct Matvec {
  ops::Matrix weights;
  Input input;              ///< [rows, columns], or [rows, slots, columns] if `follows_experts`
  float* output = nullptr;  ///< [rows, slots, weights.rows]

  const std::int32_t* ids = nullptr;  ///< [rows, slots]. These products have the bits of ops/exact_expert.h.
  int slots = 1;
  /// The input is the experts' own output. So the ids are older than the last kernel, and weights are fetched
  /// early.
  bool follows_experts = false;
};

/// Runs up to Linear::kMaxProjections products, of any types, as one kernel. Absent matrices are skipped.
void launch_matvecs(Context& context, int rows, std::span<const Matvec> products);

}  // namespace varve::gpu::VARVE_TARGET
