#include "backends/gpu/kernels/matmul/matmul_plan.h"

#include <algorithm>

namespace varve::gpu::VARVE_TARGET {
namespace {

using wave::kTile;
using wave::Panel;

MatmulJob job_for(const Context& context, const ops::Projection& projection) {
  const ops::Matrix& matrix = projection.weights;
  const int slab_steps = ceil_div(quant::block_size(matrix.type).values, Panel::kTerms);
  const int slab_bytes =
      static_cast<int>(quant::bytes_of(matrix.type, std::int64_t{slab_steps} * Panel::kTerms));
  return {.projection = projection,
          .book = Book::from(context.code_book(matrix.type)),
          .row_bytes = static_cast<int>(matrix.row_bytes()),
          .slab_steps = slab_steps,
          .slab_bytes = slab_bytes,
          .pitch = matrix.type == quant::Type::F32 ? 0 : staged_pitch(slab_bytes),
          .second_scale = matrix.f16_scale};
}

constexpr int most_tile_rows(int waves) { return waves * Panel::kMaxLines / MatmulJobs::kMostWaves; }

/// What a block has.
struct Shape {
  int waves;
  int tile_rows;
  int stages = 1;

  /// Whether half of them could still copy the tile.
  [[nodiscard]] bool has_spare_waves() const {
    return waves > Panel::kWaves && most_tile_rows(waves / 2) >= tile_rows;
  }

  [[nodiscard]] int shared_bytes(const Context& context, std::span<const ops::Projection> projections) const {
    int most = 0;
    for (const ops::Projection& projection : projections) {
      const MatmulJob job = job_for(context, projection);
      most = std::max(most, job.book.bytes + stages * waves * kTile * job.pitch);
    }
    return MatmulJobs::input_bytes(tile_rows) + most;
  }
};

/// The largest that fits.
Shape largest_shape(const Context& context, std::span<const ops::Projection> projections, int waves) {
  Shape shape{waves, most_tile_rows(waves)};
  while (shape.shared_bytes(context, projections) > context.stream.properties().shared_bytes) {
    if (shape.has_spare_waves()) {
      shape.waves /= 2;
    } else {
      shape.tile_rows -= Panel::kLineGrain;
    }
  }
  return shape;
}

/// Fills in the jobs, and gives the blocks that they take for a tile. Matrices of one type may share a block.
int list_jobs(const Context& context, const Matmul& matmul, int block_waves, MatmulJobs& jobs) {
  int waves = jobs.count = 0;
  for (const ops::Projection& projection : matmul.projections) {
    if (!projection.weights.present()) continue;
    const bool shares_block =
        jobs.count > 0 && jobs.job[jobs.count - 1].projection.weights.type == projection.weights.type;
    MatmulJob& job = jobs.job[jobs.count++] =
        jobs.is_gated ? matmul_job_for(context, matmul.projections, true) : job_for(context, projection);
    job.first_wave = round_up(waves, shares_block ? +Panel::kWaves : block_waves);
    waves = job.first_wave + ceil_div(projection.weights.rows, job.wave_rows);
    if (jobs.is_gated) break;
  }
  return ceil_div(waves, block_waves);
}

}  // namespace

MatmulJob matmul_job_for(const Context& context, std::span<const ops::Projection> projections,
                         bool is_gated) {
  MatmulJob job = job_for(context, projections[0]);
  if (!is_gated) return job;
  job.wave_rows = kTile / 2;
  job.second_matrix = projections[1].weights.data - projections[0].weights.data;
  job.second_scale = projections[1].weights.f16_scale;
  return job;
}

int matmul_tile_rows(const Context& context, std::span<const ops::Projection> projections) {
  return largest_shape(context, projections, MatmulJobs::kMostWaves).tile_rows;
}

Launch plan_matmul(const Context& context, const Matmul& matmul, MatmulJobs& jobs) {
  const Properties& gpu = context.stream.properties();
  const auto grid_for = [&](const Shape& shape) {
    return Grid{list_jobs(context, matmul, shape.waves, jobs),
                matmul.tiles != nullptr ? matmul.tile_count : ceil_div(matmul.rows, shape.tile_rows),
                matmul.parts};
  };
  const auto blocks_for = [&](const Shape& shape) {
    const Grid grid = grid_for(shape);
    return grid.x * grid.y * grid.z;
  };

  // Smaller blocks unpack or copy more often, but that is better than idle multiprocessors. The sums do not
  // change.
  Shape shape = largest_shape(context, matmul.projections, MatmulJobs::kMostWaves);
  while (matmul.tiles == nullptr) {
    Shape smaller = shape;
    if (shape.has_spare_waves()) {
      smaller.waves /= 2;
    } else {
      smaller.tile_rows = shape.tile_rows / 2 / Panel::kLineGrain * Panel::kLineGrain;
    }
    const int resident = smaller.waves < MatmulJobs::kMostWaves ? 2 : 1;
    if (smaller.tile_rows == 0 || blocks_for(smaller) > resident * gpu.multiprocessors) break;
    shape = smaller;
  }
  const Shape deeper{shape.waves, shape.tile_rows, 2};
  if (wave::kCopiesInBackground && deeper.shared_bytes(context, matmul.projections) <= gpu.shared_bytes)
    shape = deeper;

  jobs.tile_rows = shape.tile_rows;
  jobs.stages = shape.stages;
  return {grid_for(shape), shape.waves * wave::kLanes, shape.shared_bytes(context, matmul.projections)};
}

}  // namespace varve::gpu::VARVE_TARGET
