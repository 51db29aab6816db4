#pragma once

#include <span>

#include "backends/gpu/kernels/matmul/input.h"
#include "backends/gpu/kernels/matmul/row_tile.h"
#include "backends/gpu/runtime/context.h"
#include "ops/experts.h"
#include "ops/linear.h"

namespace varve::gpu::VARVE_TARGET {

/// Which matrices of a stack each row takes. These products have the bits of ops/exact_expert.h.
struct Picks {
  const std::int32_t* matrices =
      nullptr;  ///< [rows, slots]. A negative one is skipped, and its output is not written.
  int slots = 1;
  /// Whether most picks are skipped. All blocks then share the others, even in a step of one row.
  bool are_few = false;

  /// Or else rows that are sorted by matrix, in tiles of at most `matvec_tile_rows`, with one slot.
  const RowTile* tiles = nullptr;
  const std::int32_t* input_rows = nullptr;  ///< Which row of the input each of those reads, if not its own.

  [[nodiscard]] VARVE_PORTABLE bool present() const { return matrices != nullptr || tiles != nullptr; }
};

/// One matrix times each decode row; or, with `picks`, each of a row's experts times it.
struct Matvec {
  ops::Matrix weights;
  Input input;              ///< [rows, columns], or [rows, slots, columns] if `follows_experts`
  float* output = nullptr;  ///< [rows, slots, weights.rows]
  Picks picks;
  /// The input is the experts' own output. So the picks are older than the last kernel, and weights are
  /// fetched early.
  bool follows_experts = false;
  /// The routing was worked out from the input, which is thus older than the last kernel.
  bool precedes_routing = false;
};

/// The most rows that a block can multiply this matrix by at once.
int matvec_tile_rows(const Context& context, const ops::Matrix& matrix);

/// When a launch may start.
enum class Start : std::uint8_t {
  kAfter,   ///< It waits for the kernel ahead.
  kBeside,  ///< See wave::run_beside. This needs Picks::tiles.
  kAside,   ///< See Stream::fork.
};

/// The most experts that `launch_matvecs` can pick from.
constexpr int kMostMatvecExperts = 512;

/// Runs up to Linear::kMaxProjections products, of any types, as one kernel. Absent matrices are skipped.
/// With Picks::tiles, `rows` counts those.
///
/// A lone row may come with the `route` that makes its picks, in place of Picks::matrices. Each block then
/// finds its own pick, and the launch that `follows_experts` writes the routing.
void launch_matvecs(Context& context, int rows, std::span<const Matvec> products, Start start = Start::kAfter,
                    const ops::Route& route = {});

}  // namespace varve::gpu::VARVE_TARGET
