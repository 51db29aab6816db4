// Matrices times prompt rows on the matrix units, straight from the quantised blocks.
//
// Bound by the L2 cache and by unpacking. A block takes up to 256 weight rows and 128 input rows, 128 columns
// at a step. Each wave stages the blocks of its own 16 weight rows, and each lane unpacks whole groups into
// its registers as f16: the order of a product's terms is free, so a lane's share of the terms is simply its
// group, and the weights need no second trip through shared memory. Only the inputs are shared by the waves.
// Half of the waves unpack before a step's barrier and half after it, so that some multiply while the others
// unpack. For a gate and its up matrix, a wave takes 8 rows of each, and writes only their gated product.
//
// AMD's cards have less shared memory and no copies in the background. There a block takes 64 weight rows,
// and has one panel; a second block works while it waits for that.
#include "gpu/kernels/products/matmul.h"

#include <algorithm>

#include "gpu/kernels/products/staging.h"
#include "gpu/kernels/products/unpack.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

using wave::kTile;
using wave::Left;
using wave::Panel;
using wave::Piece;
using wave::Sums;

constexpr int kMostWaves = (wave::kIsAmd ? 1 : 4) * Panel::kWaves;
/// This many adjacent threads copy an input row, and each has a part in so many rows.
constexpr int kLineThreads = Panel::kPieces / 2;
constexpr int kThreadLines = Panel::kMaxLines * kLineThreads / (kMostWaves * wave::kLanes);
constexpr int kPanels = wave::kCopiesInBackground ? 2 : 1;
/// Whether a lane's sums lie in two rows, half a tile apart.
constexpr bool kPairsRows = Sums::kRowsPerLane == 2;
constexpr int kStepColumns = Panel::kTerms;
constexpr int kMostSlabBytes = kStepColumns * sizeof(Half);

struct Job {
  ops::Projection projection;
  Book book;
  int first_block = 0;
  int row_bytes = 0;
  int slab_steps = 0;  ///< A slab is what is staged at once: the columns of a step, or a block of two steps.
  int slab_bytes = 0;
  int pitch = 0;                   ///< 0 for F32 weights, which are too large to stage and are read in place.
  int wave_rows = kTile;           ///< Of the matrix: half as many, if there is a second one.
  std::int64_t second_matrix = 0;  ///< The bytes from a gate to its up matrix.
};

struct Arguments {
  Job job[ops::Linear::kMaxProjections];
  int jobs = 0;
  RoundedRows input;
  int rows = 0;
  int tile_rows = 0;
  int part_steps = 0;
  int stages = 1;  ///< For each wave's weights: 1 or 2.
  const RowTile* tiles = nullptr;
  const std::int32_t* input_rows = nullptr;
  RoundedRows gated;  ///< The output, if the job has a second matrix.
};

/// Shared memory holds the panels of inputs, then the code book and the weights.
constexpr int panel_bytes(int tile_rows) {
  return tile_rows * static_cast<int>(kPanels * sizeof(Half) * Panel::kTerms);
}

/// One group of weights as 16 pairs of f16.
template <class Format>
VARVE_DEVICE Pack<std::uint32_t, 16> expand(const std::uint8_t* slab, int group, const std::uint32_t* book) {
  Pack<std::uint32_t, 16> pairs;
  if constexpr (quant::is_float(Format::kType)) {
    using Stored = typename Format::Stored;
    constexpr int kCount = wave::kCopyBytes / sizeof(Stored);
    VARVE_UNROLL
    for (int at = 0; at < quant::kGroupValues; at += kCount) {
      const auto w =
          load_pack<kCount>(reinterpret_cast<const Stored*>(slab) + group * quant::kGroupValues + at);
      VARVE_UNROLL
      for (int i = 0; i < kCount; i += 2)
        pairs[(at + i) / 2] = wave::pack_halves(Format::widen(w[i]), Format::widen(w[i + 1]));
    }
  } else {
    const quant::Group weights = unpack_group<Format>(slab, group, book);
    VARVE_UNROLL
    for (int word = 0; word < quant::kGroupWords; ++word) {
      const int half = word / 4;
      const float scale = weights.scale * static_cast<float>(weights.steps[half]);
      const float offset =
          Format::kHasMin ? -weights.min * static_cast<float>(weights.min_steps[half]) : 0.0F;
      const auto two =
          wave::scale_codes<Format::kBias>(weights.codes[word], wave::pack_halves(scale, scale),
                                           Format::kHasMin ? wave::pack_halves(offset, offset) : 0);
      pairs[2 * word] = two[0];
      pairs[2 * word + 1] = two[1];
    }
  }
  return pairs;
}

/// A wave's weight rows.
struct WaveWeights {
  const Job& job;
  const std::uint8_t* first;
  int last_row;  ///< Rows past the matrix's end repeat this one.
  std::uint8_t* stages;
  int stage_mask;
  const std::uint32_t* book;

  [[nodiscard]] VARVE_DEVICE const std::uint8_t* source(int row, int slab) const {
    return first + (kPairsRows && row >= kTile / 2 ? job.second_matrix : 0) +
           (std::min(row & (job.wave_rows - 1), last_row) * job.row_bytes + slab * job.slab_bytes);
  }
  [[nodiscard]] VARVE_DEVICE std::uint8_t* stage(int row, int slab) const {
    return stages + ((slab & stage_mask) * kTile + row) * job.pitch;
  }

  VARVE_DEVICE void fetch(int slab) const {
    constexpr int kRowLanes = 4;
    const int bytes = std::min(job.slab_bytes, job.row_bytes - slab * job.slab_bytes);
    if (job.pitch == 0) return;
    const unsigned lane =
        wave::settled(wave::thread()) & (wave::kLanes - 1);  // Or the addresses would be spilled.
    VARVE_UNROLL
    for (int top = 0; top < kTile; top += wave::kLanes / kRowLanes) {
      const int row = top + lane / kRowLanes;
      const std::uint8_t* from = source(row, slab);
      if constexpr (!wave::kCopiesInBackground) {
        wave::copy_pieces(stage(row, slab), from, bytes, lane % kRowLanes, kRowLanes);
        continue;
      }
      // At constant distances, no copy waits for the one before it to be done with its registers.
      const int own = lane % kRowLanes * wave::kCopyBytes;
      const int skipped = own - wave::offset_in_piece(from);
      VARVE_UNROLL
      for (int at = 0; at <= kMostSlabBytes; at += kRowLanes * wave::kCopyBytes) {
        if (at < bytes - skipped) wave::copy_async(stage(row, slab) + own + at, from + skipped + at);
      }
    }
  }

  template <class Format>
  VARVE_DEVICE void unpack(int step, wave::PanelFactors& factors) const {
    constexpr int kSlabSteps = ceil_div(Format::kBlockValues, kStepColumns);
    constexpr int kStepGroups = kStepColumns / quant::kGroupValues;
    constexpr int kLaneGroups = kStepGroups / (Left::kShares * Left::kCopies);
    const int unpacker = wave::settled(Left::share() * Left::kCopies + Left::copy());
    VARVE_UNROLL
    for (int own = 0; own < kLaneGroups; ++own) {
      const int index = unpacker * kLaneGroups + own;
      const bool exists = step * kStepColumns + index * quant::kGroupValues < job.projection.weights.columns;
      const int group = step % kSlabSteps * kStepGroups + index;
      VARVE_UNROLL
      for (int slot = 0; slot < Left::kLinesPerLane; ++slot) {
        const int row = Left::line(slot);
        const std::uint8_t* slab = source(row, step / kSlabSteps);
        if constexpr (Format::kType != quant::Type::F32)
          slab = stage(row, step / kSlabSteps) + wave::offset_in_piece(slab);
        Pack<std::uint32_t, 16> pairs = {};
        if (Format::kBlockValues >= kStepColumns || exists) pairs = expand<Format>(slab, group, book);
        VARVE_UNROLL
        for (int i = 16 * own; i < 16 * (own + 1); ++i)
          factors[i / Left::kShareWords].pair(slot, i % Left::kShareWords) = pairs[i % 16];
      }
    }
  }
};

/// Where two lanes must hold the same terms, each has unpacked half of them into its first factors. Now they
/// trade.
VARVE_DEVICE void complete(wave::PanelFactors& factors) {
  constexpr int kOwn = Panel::kTerms / kTile / 2;
  VARVE_UNROLL
  for (int i = 0; i < kOwn * Left::kShareWords; ++i) {
    std::uint32_t& first = factors[i / Left::kShareWords].pair(0, i % Left::kShareWords);
    std::uint32_t& second = factors[kOwn + i / Left::kShareWords].pair(0, i % Left::kShareWords);
    const std::uint32_t other = wave::shuffle_xor(first, wave::kLanes / 2);
    second = Left::copy() == 0 ? other : first;
    first = Left::copy() == 0 ? first : other;
  }
}

/// A thread's part in copying the block's input rows.
class InputLines {
 public:
  VARVE_DEVICE InputLines(const Arguments& arguments, const RowTile& tile)
      : arguments_(arguments), size_(tile.size) {
    VARVE_UNROLL
    for (int i = 0; i < kThreadLines; ++i) {
      const int row = tile.first + std::min(line(i), size_ - 1);
      const unsigned input_row = arguments.input_rows != nullptr ? arguments.input_rows[row] : row;
      starts_[i] = input_row * (arguments.input.pitch / Panel::kPieceTerms) + piece();
    }
  }

  [[nodiscard]] VARVE_DEVICE Panel panel(int step) const {
    return {wave::shared<Half>() + (step & (kPanels - 1)) * arguments_.tile_rows * Panel::kTerms,
            arguments_.tile_rows};
  }

  /// Lines past the last row stay as they are, and reach only sums that are dropped.
  VARVE_DEVICE void fetch(int step) const {
    const Piece* pieces = reinterpret_cast<const Piece*>(arguments_.input.values) + step * Panel::kPieces;
    // Where a store waits for its load, several loads go first.
    constexpr int kBatch = std::min(kThreadLines, 4);
    VARVE_UNROLL
    for (int first = 0; first < kThreadLines; first += kBatch) {
      Piece held[2 * kBatch];
      const auto source = [&](int i) { return pieces + starts_[first + i / 2] + i % 2 * kLineThreads; };
      VARVE_UNROLL
      for (int i = 0; i < 2 * kBatch && !wave::kCopiesInBackground; ++i) held[i] = *source(i);
      VARVE_UNROLL
      for (int i = 0; i < 2 * kBatch; ++i) {
        if (line(first + i / 2) >= size_) continue;
        Half* to = panel(step).piece(line(first + i / 2), piece()) +
                   i % 2 * arguments_.tile_rows * Panel::kTerms / 2;
        if constexpr (wave::kCopiesInBackground) {
          wave::copy_async(to, source(i));
        } else {
          *reinterpret_cast<Piece*>(to) = held[i];
        }
      }
    }
  }

 private:
  VARVE_DEVICE static int line(int i) {
    return static_cast<unsigned>(wave::thread() + i * wave::threads()) / kLineThreads;
  }
  VARVE_DEVICE static int piece() { return wave::thread() & (kLineThreads - 1); }

  const Arguments& arguments_;
  int size_;
  unsigned starts_[kThreadLines];  ///< In pieces.
};

VARVE_DEVICE void store_gated(const wave::PanelSums& sums, const RowTile& tile, int first_column,
                              const RoundedRows& output) {
  Half* first = output.values + std::int64_t{tile.first} * output.pitch +
                RoundedRows::place_of(first_column + Sums::row(0));
  VARVE_UNROLL
  for (int input_tile = 0; input_tile < Panel::kMaxLines / kTile; ++input_tile) {
    if (input_tile * kTile >= tile.size) break;
    const float* values = sums[input_tile].value;
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i) {
      constexpr int kToUp = 2;
      if (Sums::slot(i) != 0) continue;
      const int row = input_tile * kTile + Sums::column(i);
      if (row < tile.size) first[row * output.pitch] = to_f16(wave::silu(values[i]) * values[i + kToUp]);
    }
  }
}

/// `output` is that of the tile's first row and the wave's first column, and `columns` are left from there.
VARVE_DEVICE void store_sums(const wave::PanelSums& sums, int rows, int columns, float* output, int width) {
  VARVE_UNROLL
  for (int input_tile = 0; input_tile < Panel::kMaxLines / kTile; ++input_tile) {
    if (input_tile * kTile >= rows) break;
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i) {
      const int row = input_tile * kTile + Sums::column(i);
      if (row < rows && Sums::row(i) < columns)
        output[row * width + Sums::row(i)] = sums[input_tile].value[i];
    }
  }
}

/// The grid is [weight rows, tiles of input rows, parts].
VARVE_KERNEL(kMostWaves* wave::kLanes, wave::kIsAmd ? 2 : 1)
void multiply_tiles(VARVE_ARGUMENT(Arguments) argument) {
  const Arguments& arguments = wave::in_place(argument);
  wave::await_inputs();
  const RowTile tile = own_tile(arguments.tiles, arguments.rows, arguments.tile_rows);
  if (tile.size == 0) return;
  int index = 0;
  while (index + 1 < arguments.jobs && wave::block_x() >= arguments.job[index + 1].first_block) ++index;
  const Job& job = arguments.job[wave::uniform(index)];
  const ops::Matrix& matrix = job.projection.weights;

  const int wave_index = wave::uniform(wave::index());
  const int column =
      ((wave::block_x() - job.first_block) * (wave::threads() / wave::kLanes) + wave_index) * job.wave_rows;
  const int weight_row = std::min(column, matrix.rows - 1);
  std::uint8_t* book = wave::shared() + panel_bytes(arguments.tile_rows);
  const WaveWeights weights{
      .job = job,
      .first = matrix[wave::uniform(tile.expert)].data + std::int64_t{weight_row} * job.row_bytes,
      .last_row = matrix.rows - 1 - weight_row,
      .stages = book + job.book.bytes + wave_index * arguments.stages * kTile * job.pitch,
      .stage_mask = arguments.stages - 1,
      .book = job.book.stage(book)};
  const int first_step = wave::block_z() * arguments.part_steps;
  const int end_step = first_step + arguments.part_steps;
  // The fetch of a slab follows the last step that read its stage.
  const auto fetch_after = [&](int step) {
    const int next = step + 1 + (arguments.stages - 1) * job.slab_steps;
    if (next < end_step && (next & (job.slab_steps - 1)) == 0) weights.fetch(next >> (job.slab_steps - 1));
  };
  if (arguments.stages > 1) fetch_after(first_step - 1 - job.slab_steps);
  const bool is_early = kPanels > 1 && wave_index / Panel::kWaves % 2 == 1;
  if (arguments.stages == 1 || is_early) fetch_after(first_step - 1);

  const InputLines inputs(arguments, tile);
  inputs.fetch(first_step);
  wave::commit_copies();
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
      if (kPanels > 1 && step + 1 < end_step) inputs.fetch(step + 1);
      if (kPanels > 1 && has_rows && (is_early || arguments.stages > 1))
        fetch_after(is_early ? step : step - 1);
      wave::commit_copies();
    };
    if (!is_early) meet();
    if (is_early && arguments.stages == 1) {
      wave::await_copies();
      wave::sync_wave();
    }
    wave::PanelFactors factors;
    if (has_rows) {
      quant::with_format(matrix.type, [&](auto format) { weights.unpack<decltype(format)>(step, factors); });
      if constexpr (Left::kCopies > 1) complete(factors);
    }
    if (is_early) {
      meet();
    } else if (has_rows && arguments.stages == 1) {
      wave::sync_wave();
      fetch_after(step);
      wave::commit_copies();
    }
    if (has_rows) wave::multiply_panel(sums, factors, inputs.panel(step), tile.size);
    if (kPanels == 1 && step + 1 < end_step) {
      wave::sync_block();
      inputs.fetch(step + 1);
    }
  }

  if (kPairsRows && job.second_matrix != 0) return store_gated(sums, tile, column, arguments.gated);
  const std::int64_t row = std::int64_t{wave::block_z()} * arguments.rows + tile.first;
  store_sums(sums, tile.size, matrix.rows - column, job.projection.output + row * matrix.rows + column,
             matrix.rows);
}

Job job_for(const Context& context, const ops::Projection& projection) {
  const ops::Matrix& matrix = projection.weights;
  const int slab_steps = ceil_div(quant::block_size(matrix.type).values, kStepColumns);
  const int slab_bytes =
      static_cast<int>(quant::bytes_of(matrix.type, std::int64_t{slab_steps} * kStepColumns));
  return {.projection = projection,
          .book = Book::from(context.code_book(matrix.type)),
          .row_bytes = static_cast<int>(matrix.row_bytes()),
          .slab_steps = slab_steps,
          .slab_bytes = slab_bytes,
          .pitch = matrix.type == quant::Type::F32 ? 0 : staged_pitch(slab_bytes)};
}

/// What a block has.
struct Shape {
  int waves;
  int tile_rows;
  int stages = 1;

  [[nodiscard]] int shared_bytes(const Context& context, std::span<const ops::Projection> projections) const {
    int most = 0;
    for (const ops::Projection& projection : projections) {
      const Job job = job_for(context, projection);
      most = std::max(most, job.book.bytes + stages * waves * kTile * job.pitch);
    }
    return panel_bytes(tile_rows) + most;
  }
};

constexpr int most_tile_rows(int waves) { return waves * Panel::kMaxLines / kMostWaves; }

/// The largest that fits.
Shape largest_shape(const Context& context, std::span<const ops::Projection> projections, int waves) {
  Shape shape{waves, most_tile_rows(waves)};
  while (shape.shared_bytes(context, projections) > context.stream.properties().shared_bytes) {
    if (shape.waves > Panel::kWaves && most_tile_rows(shape.waves / 2) >= shape.tile_rows) {
      shape.waves /= 2;
    } else {
      shape.tile_rows -= Panel::kLineGrain;
    }
  }
  return shape;
}

/// Fills in the jobs, and gives the blocks that they take for a tile.
int list_jobs(const Context& context, const Matmul& matmul, int waves, Arguments& arguments) {
  int blocks = arguments.jobs = 0;
  for (const ops::Projection& projection : matmul.projections) {
    if (!projection.weights.present()) continue;
    Job& job = arguments.job[arguments.jobs++] = job_for(context, projection);
    job.first_block = blocks;
    if (arguments.gated.values != nullptr) {
      job.wave_rows = kTile / 2;
      job.second_matrix = matmul.projections[1].weights.data - projection.weights.data;
    }
    blocks += ceil_div(projection.weights.rows, waves * job.wave_rows);
    if (arguments.gated.values != nullptr) break;
  }
  return blocks;
}

void launch_jobs(Context& context, const Matmul& matmul, const RoundedRows& gated) {
  const Properties& card = context.stream.properties();
  Arguments arguments{.input = matmul.input,
                      .rows = matmul.rows,
                      .part_steps = matmul.input.pitch / kStepColumns / matmul.parts,
                      .tiles = matmul.tiles,
                      .input_rows = matmul.input_rows,
                      .gated = gated};
  const auto grid_for = [&](const Shape& shape) {
    return Grid{list_jobs(context, matmul, shape.waves, arguments),
                matmul.tiles != nullptr ? matmul.tile_count : ceil_div(matmul.rows, shape.tile_rows),
                matmul.parts};
  };
  const auto blocks_for = [&](const Shape& shape) {
    const Grid grid = grid_for(shape);
    return grid.x * grid.y * grid.z;
  };

  // Smaller blocks unpack or copy more often, but that is better than idle multiprocessors. The sums do not
  // change.
  Shape shape = largest_shape(context, matmul.projections, kMostWaves);
  while (matmul.tiles == nullptr) {
    Shape smaller = shape;
    if (shape.waves > Panel::kWaves && most_tile_rows(shape.waves / 2) >= shape.tile_rows) {
      smaller.waves /= 2;
    } else {
      smaller.tile_rows = shape.tile_rows / 2 / Panel::kLineGrain * Panel::kLineGrain;
    }
    if (smaller.tile_rows == 0 || blocks_for(smaller) > 2 * card.multiprocessors) break;
    shape = smaller;
  }
  const Shape deeper{shape.waves, shape.tile_rows, 2};
  if (wave::kCopiesInBackground && deeper.shared_bytes(context, matmul.projections) <= card.shared_bytes)
    shape = deeper;

  const Grid blocks = grid_for(shape);
  arguments.tile_rows = shape.tile_rows;
  arguments.stages = shape.stages;
  context.stream.launch(multiply_tiles,
                        {blocks, shape.waves * wave::kLanes, shape.shared_bytes(context, matmul.projections)},
                        arguments);
}

}  // namespace

int matmul_tile_rows(const Context& context, std::span<const ops::Projection> projections) {
  return largest_shape(context, projections, kMostWaves).tile_rows;
}

void launch_matmul(Context& context, const Matmul& matmul) { launch_jobs(context, matmul, {}); }

RoundedRows launch_gated(Context& context, const Matmul& matmul) {
  const ops::Matrix& gate = matmul.projections[0].weights;
  const ops::Matrix& up = matmul.projections[1].weights;
  if (!kPairsRows || gate.type != up.type || gate.stride != up.stride || gate.data == up.data ||
      gate.rows % Panel::kTerms != 0)
    return gate_outputs(context, matmul);
  const RoundedRows gated = RoundedRows::in_scratch(context, matmul.rows, gate.rows);
  launch_jobs(context, matmul, gated);
  return gated;
}

}  // namespace varve::gpu::VARVE_TARGET
