// Matrices times prefill rows on the matrix units, straight from the quantised blocks.
//
// Bound by the L2 cache and by unpacking. A block takes up to 256 weight rows and 128 input rows, 128 columns
// at a step. Each wave stages the blocks of its own 16 weight rows, and each lane unpacks whole groups into
// its registers as f16: the order of a product's terms is free, so a lane's share of the terms is simply its
// group, and the weights need no second trip through shared memory. Only the inputs are shared by the waves.
// Half of the waves unpack before a step's barrier and half after it, so that some multiply while the others
// unpack. For a gate and its up matrix, a wave takes 8 rows of each, and writes only their gated product.
//
// AMD's GPUs have less shared memory and no copies in the background. There a block takes 64 weight rows,
// and has one panel; a second block works while it waits for that.
#include "backends/gpu/kernels/matmul/matmul.h"

#include <algorithm>

#include "backends/gpu/kernels/matmul/hopper_plan.h"
#include "backends/gpu/kernels/matmul/matmul_plan.h"
#include "backends/gpu/kernels/matmul/wave_weights.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

using wave::kTile;
using wave::Left;
using wave::Panel;
using wave::Piece;
using wave::Sums;

/// This many adjacent threads copy an input row, and each has a part in so many rows.
constexpr int kLineThreads = Panel::kPieces / 2;
constexpr int kThreadLines = Panel::kMaxLines * kLineThreads / (MatmulJobs::kMostWaves * wave::kLanes);

/// A thread's part in copying the block's input rows.
class InputLines {
 public:
  VARVE_DEVICE InputLines(const MatmulJobs& jobs, const RowTile& tile) : jobs_(jobs), size_(tile.size) {
    VARVE_UNROLL
    for (int i = 0; i < kThreadLines; ++i) {
      starts_[i] =
          input_row(tile, line(i, wave::thread())) * (jobs.input.pitch / Panel::kPieceTerms) + piece();
    }
  }

  [[nodiscard]] VARVE_DEVICE float* scales() const {
    return reinterpret_cast<float*>(wave::shared() + MatmulJobs::panel_bytes(jobs_.tile_rows));
  }

  /// A block has at least a thread for each line.
  VARVE_DEVICE void fetch_scales(const RowTile& tile) const {
    if (wave::thread() >= jobs_.tile_rows) return;
    scales()[wave::thread()] =
        jobs_.input.scale(input_row(tile, wave::thread()), wave::block_z(), jobs_.parts);
  }

  [[nodiscard]] VARVE_DEVICE Panel panel(int step) const {
    return {wave::shared<Half>() + (step & (MatmulJobs::kPanels - 1)) * jobs_.tile_rows * Panel::kTerms,
            jobs_.tile_rows};
  }

  /// Lines past the last row stay as they are, and reach only sums that are dropped.
  VARVE_DEVICE void fetch(int step) const {
    const Piece* pieces = reinterpret_cast<const Piece*>(jobs_.input.values);
    // A thread's lines are whole eights apart, so they are swizzled alike.
    const unsigned thread = wave::settled(wave::thread());
    Half* first_to = panel(step).piece(line(0, thread), static_cast<int>(thread % kLineThreads));
    // Where a store waits for its load, several loads go first.
    constexpr int kBatch = std::min(kThreadLines, 4);
    VARVE_UNROLL
    for (int first = 0; first < kThreadLines; first += kBatch) {
      Piece held[2 * kBatch];
      const auto source = [&](int i) {
        return pieces + (starts_[first + i / 2] + step * Panel::kPieces) + i % 2 * kLineThreads;
      };
      VARVE_UNROLL
      for (int i = 0; i < 2 * kBatch && !wave::kCopiesInBackground; ++i) held[i] = *source(i);
      VARVE_UNROLL
      for (int i = 0; i < 2 * kBatch; ++i) {
        if (line(first + i / 2, thread) >= size_) continue;
        Half* to = first_to + (line(first + i / 2, 0) + i % 2 * jobs_.tile_rows) * (Panel::kTerms / 2);
        if constexpr (wave::kCopiesInBackground) {
          wave::copy_async(to, source(i));
        } else {
          *reinterpret_cast<Piece*>(to) = held[i];
        }
      }
    }
  }

 private:
  [[nodiscard]] VARVE_DEVICE unsigned input_row(const RowTile& tile, int line) const {
    const int row = tile.first + std::min(line, size_ - 1);
    return jobs_.input_rows != nullptr ? jobs_.input_rows[row] : row;
  }
  VARVE_DEVICE static int line(int i, unsigned thread) {
    return static_cast<int>(thread / kLineThreads +
                            i * (static_cast<unsigned>(wave::threads()) / kLineThreads));
  }
  VARVE_DEVICE static int piece() { return wave::thread() & (kLineThreads - 1); }

  const MatmulJobs& jobs_;
  int size_;
  unsigned starts_[kThreadLines];  ///< In pieces.
};

/// Where a wave's sums go.
struct Outputs {
  float* values;  ///< Of the tile's first row and the wave's first column.
  int width;
  int rows;
  int columns;  ///< That are left from there.

  /// Stores the lane's sums in the slots below `kSlots`.
  template <int kSlots>
  VARVE_DEVICE void store(const wave::PanelSums& sums) const {
    const int first_row = Sums::column(0);
    float* const own = values + (first_row * width + Sums::row(0));
    const auto store_tile = [&](int input_tile, bool is_whole) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        const int row = input_tile * kTile + Sums::column_of(0, Sums::place(i));
        if (Sums::slot(i) < kSlots && (is_whole || (row < rows - first_row && Sums::row(i) < columns)))
          (own + row * width)[Sums::row(i) - Sums::row(0)] = sums[input_tile].value[i];
      }
    };
    VARVE_UNROLL
    for (int input_tile = 0; input_tile < Panel::kMaxLines / kTile; ++input_tile) {
      if (input_tile * kTile >= rows) break;
      // The tests of a ragged tile take more instructions than its stores.
      if ((input_tile + 1) * kTile <= rows && columns >= kTile / Sums::kRowsPerLane * kSlots) {
        store_tile(input_tile, true);
      } else {
        store_tile(input_tile, false);
      }
    }
  }
};

/// Undoes the f16 scales of the tile's input rows and of the weights, and gates the sums if asked.
VARVE_DEVICE void finish_sums(wave::PanelSums& sums, int rows, const float* row_scales,
                              const WaveWeights& weights, bool is_gated) {
  const float* own_scales = row_scales + Sums::column(0);
  VARVE_UNROLL
  for (int input_tile = 0; input_tile < Panel::kMaxLines / kTile; ++input_tile) {
    if (input_tile * kTile >= rows) break;
    float* values = sums[input_tile].value;
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i)
      values[i] *=
          own_scales[input_tile * kTile + Sums::column_of(0, Sums::place(i))] * weights.scale(Sums::slot(i));
    if (!is_gated) continue;
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i) {
      constexpr int kToUp = 2;
      if (Sums::slot(i) == 0) values[i] = wave::silu(values[i]) * values[(i + kToUp) % Sums::kCount];
    }
  }
}

/// The grid is [weight rows, tiles of input rows, parts].
VARVE_KERNEL(MatmulJobs::kMostWaves* wave::kLanes, wave::kIsAmd ? 2 : 1)
void multiply_tiles(VARVE_ARGUMENT(MatmulJobs) argument) {
  const MatmulJobs& jobs = wave::in_place(argument);
  jobs.runs_beside ? wave::run_beside() : wave::await_inputs();
  const RowTile tile = tile_at(jobs.tiles, wave::block_y(), jobs.rows, jobs.tile_rows);
  if (tile.size == 0) return;
  const int wave_index = wave::uniform(wave::index());
  const int grid_wave = wave::block_x() * (wave::threads() / wave::kLanes) + wave_index;
  int index = 0;
  while (index + 1 < jobs.count && grid_wave >= jobs.job[index + 1].first_wave) ++index;
  const MatmulJob& job = jobs.job[wave::uniform(index)];
  const ops::Matrix& matrix = job.projection.weights;

  const int column = (grid_wave - job.first_wave) * job.wave_rows;
  const int weight_row = std::min(column, matrix.rows - 1);
  std::uint8_t* book = wave::shared() + MatmulJobs::input_bytes(jobs.tile_rows);
  const WaveWeights weights{
      .job = job,
      .first = matrix[wave::uniform(tile.expert)].data + std::int64_t{weight_row} * job.row_bytes,
      .last_row = matrix.rows - 1 - weight_row,
      .stages = book + job.book.bytes + wave_index * jobs.stages * kTile * job.pitch,
      .stage_mask = jobs.stages - 1,
      .book = job.book.stage(book)};
  const int first_step = wave::block_z() * jobs.part_steps;
  const int end_step = first_step + jobs.part_steps;
  // The fetch of a slab follows the last step that read its stage.
  const auto fetch_after = [&](int step) {
    const int next = step + 1 + (jobs.stages - 1) * job.slab_steps;
    if (next < end_step && (next & (job.slab_steps - 1)) == 0) weights.fetch(next >> (job.slab_steps - 1));
  };
  if (jobs.stages > 1) fetch_after(first_step - 1 - job.slab_steps);
  const bool is_early = MatmulJobs::kPanels > 1 && wave_index / Panel::kWaves % 2 == 1;
  if (jobs.stages == 1 || is_early) fetch_after(first_step - 1);

  const InputLines inputs(jobs, tile);
  inputs.fetch(first_step);
  wave::commit_copies();
  inputs.fetch_scales(tile);
  wave::await_copies();
  wave::sync_block();

  // Waves that multiply together stay or leave together.
  const bool has_rows = column - wave_index % Panel::kWaves * job.wave_rows < matrix.rows;
  wave::PanelSums sums;
  for (int step = first_step; step < end_step; ++step) {
    // Hopper's fence waits for every copy, so they start just after it where a stage is free by then.
    const auto meet = [&] {
      wave::await_copies();
      wave::publish_panel();
      wave::sync_block();
      if (MatmulJobs::kPanels > 1 && step + 1 < end_step) inputs.fetch(step + 1);
      if (MatmulJobs::kPanels > 1 && has_rows && (is_early || jobs.stages > 1))
        fetch_after(is_early ? step : step - 1);
      wave::commit_copies();
    };
    if (!is_early) meet();
    if (is_early && jobs.stages == 1) {
      wave::await_copies();
      wave::sync_wave();
    }
    wave::PanelFactors factors;
    if (has_rows) {
      quant::with_format(matrix.type, [&](auto format) { weights.unpack<decltype(format)>(step, factors); });
      if constexpr (Left::kCopies > 1) trade_factors(factors);
    }
    if (is_early) {
      meet();
    } else if (has_rows && jobs.stages == 1) {
      wave::sync_wave();
      fetch_after(step);
      wave::commit_copies();
    }
    if (has_rows) wave::multiply_panel(sums, factors, inputs.panel(step), tile.size);
    if (MatmulJobs::kPanels == 1 && step + 1 < end_step) {
      wave::sync_block();
      inputs.fetch(step + 1);
    }
  }

  const std::int64_t row = std::int64_t{wave::block_z()} * jobs.rows + tile.first;
  const Outputs outputs{job.projection.output + row * matrix.rows + column, matrix.rows, tile.size,
                        matrix.rows - column};
  const bool is_gated = MatmulJobs::kPairsRows && jobs.is_gated;
  finish_sums(sums, tile.size, inputs.scales(), weights, is_gated);
  is_gated ? outputs.store<1>(sums) : outputs.store<Sums::kRowsPerLane>(sums);
}

void launch_jobs(Context& context, const Matmul& matmul, bool is_gated) {
#ifndef VARVE_AMD
  if (launch_on_hopper(context, matmul, is_gated)) return;
#endif
  MatmulJobs jobs{.input = matmul.input,
                  .rows = matmul.rows,
                  .parts = matmul.parts,
                  .part_steps = matmul.input.pitch / Panel::kTerms / matmul.parts,
                  .tiles = matmul.tiles,
                  .input_rows = matmul.input_rows,
                  .runs_beside = matmul.runs_beside,
                  .is_gated = is_gated};
  const Launch shape = plan_matmul(context, matmul, jobs);
  context.stream.launch(multiply_tiles, shape, jobs);
}

}  // namespace

void launch_matmul(Context& context, const Matmul& matmul) { launch_jobs(context, matmul, false); }

Input launch_gated(Context& context, const Matmul& matmul) {
  const ops::Matrix& gate = matmul.projections[0].weights;
  const ops::Matrix& up = matmul.projections[1].weights;
  if (!MatmulJobs::kPairsRows || gate.type != up.type || gate.stride != up.stride || gate.data == up.data ||
      gate.rows % Panel::kTerms != 0)
    return gate_outputs(context, matmul);
  launch_jobs(context, matmul, true);
  return {matmul.projections[0].output};
}

}  // namespace varve::gpu::VARVE_TARGET
