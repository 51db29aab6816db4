// Matrices times prompt rows on the matrix units, straight from the quantised blocks.
//
// Bound by tile products, and for thinly used experts by unpacking. A block takes 128 weight rows and up to
// 128 input rows, 128 columns at a step. Each wave stages the blocks of its own 32 weight rows, and each lane
// unpacks whole groups into its registers as f16: the order of a product's terms is free, so a lane's share
// of the terms is simply its group, and the weights need no second trip through shared memory. Only the
// inputs are shared by the waves. Two blocks run on a multiprocessor, so that one unpacks while the other
// multiplies. For a gate and its up matrix, a wave takes 16 rows of each, and writes only their gated
// product.
//
// AMD's cards have fewer registers for their wider factors, less shared memory and no copies in the
// background. There a block takes 64 weight rows, and has one panel; the other block works while it waits for
// that.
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

constexpr int kThreads = Panel::kWaves * wave::kLanes;
constexpr int kWeightTiles = wave::kCopiesInBackground ? 2 : 1;
constexpr int kPanels = wave::kCopiesInBackground ? 2 : 1;
constexpr int kWaveWeightRows = kWeightTiles * kTile;
constexpr int kBlockWeightRows = Panel::kWaves * kWaveWeightRows;
constexpr int kStepColumns = Panel::kTerms;

struct Job {
  ops::Projection projection;
  Book book;
  int first_block = 0;
  int row_bytes = 0;
  int slab_steps = 0;  ///< A slab is what is staged at once: the columns of a step, or a block of two steps.
  int slab_bytes = 0;
  int pitch = 0;  ///< 0 for F32 weights, which are too large to stage and are read in place.
  int wave_rows = kWaveWeightRows;  ///< Of the matrix: only one tile, if there is a second matrix.
  std::int64_t second_matrix =
      0;  ///< The bytes from a gate to its up matrix, which fills a wave's other tile.
};

struct Arguments {
  Job job[ops::Linear::kMaxProjections];
  int jobs = 0;
  RoundedRows input;
  int rows = 0;
  int tile_rows = 0;
  const RowTile* tiles = nullptr;
  const std::int32_t* input_rows = nullptr;
  RoundedRows gated;  ///< The output, if the job has a second matrix.
};

/// Shared memory holds the panels of inputs and where their rows start; then the code book and the weights.
constexpr int input_bytes(int tile_rows) {
  return tile_rows * static_cast<int>(kPanels * sizeof(Half) * Panel::kTerms + sizeof(const Half*));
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

using WeightFactors = wave::PanelFactors[kWeightTiles];

/// A wave's weight rows.
struct WaveWeights {
  const Job& job;
  const std::uint8_t* first;
  int last_row;  ///< Rows past the matrix's end repeat this one.
  std::uint8_t* stage;
  const std::uint32_t* book;

  [[nodiscard]] VARVE_DEVICE const std::uint8_t* source(int row, int slab) const {
    return first + (row >= kTile ? job.second_matrix : 0) +
           (std::min(row & (job.wave_rows - 1), last_row) * job.row_bytes + slab * job.slab_bytes);
  }

  VARVE_DEVICE void fetch(int slab) const {
    constexpr int kRowLanes = 8;
    const int bytes = std::min(job.slab_bytes, job.row_bytes - slab * job.slab_bytes);
    if (job.pitch == 0 || bytes <= 0) return;
    VARVE_UNROLL_BY(2)
    for (int row = wave::lane() / kRowLanes; row < kWaveWeightRows; row += wave::kLanes / kRowLanes) {
      stage_bytes(stage + row * job.pitch, source(row, slab), bytes, wave::lane() % kRowLanes, kRowLanes);
    }
  }

  template <class Format>
  VARVE_DEVICE void unpack(int step, WeightFactors& factors) const {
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
      for (int line = 0; line < kWeightTiles * Left::kLinesPerLane; ++line) {
        const int tile = line / Left::kLinesPerLane;
        const int slot = line % Left::kLinesPerLane;
        const int row = tile * kTile + Left::line(slot);
        const std::uint8_t* slab = source(row, step / kSlabSteps);
        if constexpr (Format::kType != quant::Type::F32)
          slab = stage + row * job.pitch + offset_in_piece(slab);
        Pack<std::uint32_t, 16> pairs = {};
        if (Format::kBlockValues >= kStepColumns || exists) pairs = expand<Format>(slab, group, book);
        VARVE_UNROLL
        for (int i = 16 * own; i < 16 * (own + 1); ++i)
          factors[tile][i / Left::kShareWords].pair(slot, i % Left::kShareWords) = pairs[i % 16];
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

/// The block's input rows.
struct BlockInputs {
  int size;
  int tile_rows;

  [[nodiscard]] VARVE_DEVICE Panel panel(int step) const {
    return {wave::shared<Half>() + step % kPanels * tile_rows * Panel::kTerms, tile_rows};
  }
  [[nodiscard]] VARVE_DEVICE const Half** starts() const {
    return reinterpret_cast<const Half**>(wave::shared<Half>() + kPanels * tile_rows * Panel::kTerms);
  }

  /// Lines past the last row stay as they are, and reach only sums that are dropped.
  VARVE_DEVICE void fetch(int step) const {
    constexpr int kRowsAtOnce = kThreads / Panel::kPieces;
    static_assert(kRowsAtOnce % 8 == 0, "a thread's rows share one swizzle");
    const int piece = wave::thread() % Panel::kPieces;
    const int first = wave::settled(wave::thread() / Panel::kPieces);
    const int column = step * kStepColumns + piece * Panel::kPieceTerms;
    Half* to = panel(step).piece(first, piece);
    if constexpr (wave::kCopiesInBackground) {
      VARVE_UNROLL
      for (int row = 0; row < Panel::kMaxLines; row += kRowsAtOnce) {
        if (first + row < size)
          wave::copy_async(to + row * Panel::kTerms / 2, starts()[first + row] + column);
      }
    } else {
      // A store waits for its load, so several loads go first.
      constexpr int kBatch = 8;
      for (int top = 0; top < size; top += kBatch * kRowsAtOnce) {
        Piece pieces[kBatch];
        VARVE_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          const Half* start = wave::in_global(starts()[std::min(top + i * kRowsAtOnce + first, size - 1)]);
          pieces[i] = *reinterpret_cast<const Piece*>(start + column);
        }
        VARVE_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          const int row = top + i * kRowsAtOnce;
          if (first + row < size) *reinterpret_cast<Piece*>(to + row * Panel::kTerms / 2) = pieces[i];
        }
      }
    }
  }
};

VARVE_DEVICE void store_gated(const wave::PanelSums& gate, const wave::PanelSums& up, const RowTile& tile,
                              int first_column, const RoundedRows& output) {
  Half* first = output.values + std::int64_t{tile.first} * output.pitch;
  VARVE_UNROLL
  for (int input_tile = 0; input_tile < Panel::kMaxLines / kTile; ++input_tile) {
    if (input_tile * kTile >= tile.size) break;
    VARVE_UNROLL
    for (int i = 0; i < Sums::kCount; ++i) {
      const int row = input_tile * kTile + Sums::column(i);
      const Half value = to_f16(wave::silu(gate[input_tile].value[i]) * up[input_tile].value[i]);
      if (row < tile.size)
        first[row * output.pitch + RoundedRows::place_of(first_column + Sums::row(i))] = value;
    }
  }
}

VARVE_KERNEL(kThreads, 2) void multiply_tiles(VARVE_ARGUMENT(Arguments) argument) {
  const Arguments& arguments = wave::in_place(argument);
  wave::await_inputs();
  const RowTile tile = own_tile(arguments.tiles, arguments.rows, arguments.tile_rows);
  if (tile.size == 0) return;
  int index = 0;
  while (index + 1 < arguments.jobs && wave::block_x() >= arguments.job[index + 1].first_block) ++index;
  const Job& job = arguments.job[index];
  const ops::Matrix& matrix = job.projection.weights;

  const int wave_row = ((wave::block_x() - job.first_block) * Panel::kWaves + wave::index()) * job.wave_rows;
  const int weight_row = std::min(wave_row, matrix.rows - 1);
  std::uint8_t* book = wave::shared() + input_bytes(arguments.tile_rows);
  const WaveWeights weights{.job = job,
                            .first = matrix[tile.expert].data + std::int64_t{weight_row} * job.row_bytes,
                            .last_row = matrix.rows - 1 - weight_row,
                            .stage = book + job.book.bytes + wave::index() * kWaveWeightRows * job.pitch,
                            .book = job.book.stage(book)};
  weights.fetch(0);

  const BlockInputs inputs{tile.size, arguments.tile_rows};
  static_assert(Panel::kMaxLines <= kThreads);
  if (const int row = tile.first + wave::thread(); wave::thread() < tile.size) {
    const std::int64_t input_row = arguments.input_rows != nullptr ? arguments.input_rows[row] : row;
    inputs.starts()[wave::thread()] = arguments.input.values + input_row * arguments.input.pitch;
  }
  wave::sync_block();
  inputs.fetch(0);

  wave::PanelSums sums[kWeightTiles];
  const int steps = arguments.input.pitch / kStepColumns;
  for (int step = 0; step < steps; ++step) {
    wave::commit_copies();
    wave::await_copies();
    wave::publish_panel();
    wave::sync_block();
    if (kPanels > 1 && step + 1 < steps) inputs.fetch(step + 1);

    WeightFactors factors;
    quant::with_format(matrix.type, [&](auto format) { weights.unpack<decltype(format)>(step, factors); });
    if constexpr (Left::kCopies > 1) complete(factors[0]);
    wave::sync_wave();
    if (job.slab_steps == 1 || step % 2 == 1) weights.fetch(job.slab_steps == 1 ? step + 1 : (step + 1) / 2);
    wave::multiply_panel(sums, factors, inputs.panel(step), tile.size);
    if (kPanels == 1 && step + 1 < steps) {
      wave::sync_block();
      inputs.fetch(step + 1);
    }
  }

  if (kWeightTiles == 2 && job.second_matrix != 0)
    return store_gated(sums[0], sums[kWeightTiles - 1], tile, wave_row, arguments.gated);
  float* output = job.projection.output + std::int64_t{tile.first} * matrix.rows + wave_row;
  const int width = matrix.rows;
  VARVE_UNROLL
  for (int input_tile = 0; input_tile < Panel::kMaxLines / kTile; ++input_tile) {
    if (input_tile * kTile >= tile.size) break;
    VARVE_UNROLL
    for (int i = 0; i < kWeightTiles * Sums::kCount; ++i) {
      const int weight_tile = i / Sums::kCount;
      const int row = input_tile * kTile + Sums::column(i % Sums::kCount);
      const int column = weight_tile * kTile + Sums::row(i % Sums::kCount);
      if (row < tile.size && wave_row + column < width) {
        output[row * width + column] = sums[weight_tile][input_tile].value[i % Sums::kCount];
      }
    }
  }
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

int weight_bytes(const Context& context, std::span<const ops::Projection> projections) {
  int most = 0;
  for (const ops::Projection& projection : projections) {
    const Job job = job_for(context, projection);
    most = std::max(most, job.book.bytes + kBlockWeightRows * job.pitch);
  }
  return most;
}

void launch_jobs(Context& context, const Matmul& matmul, const RoundedRows& gated) {
  Arguments arguments{.input = matmul.input,
                      .rows = matmul.rows,
                      .tile_rows = matmul_tile_rows(context, matmul.projections),
                      .tiles = matmul.tiles,
                      .input_rows = matmul.input_rows,
                      .gated = gated};
  Grid blocks{.x = 0};
  for (const ops::Projection& projection : matmul.projections) {
    if (!projection.weights.present()) continue;
    Job& job = arguments.job[arguments.jobs++] = job_for(context, projection);
    job.first_block = blocks.x;
    if (gated.values != nullptr) {
      job.wave_rows = kTile;
      job.second_matrix = matmul.projections[1].weights.data - projection.weights.data;
    }
    blocks.x += ceil_div(projection.weights.rows, Panel::kWaves * job.wave_rows);
    if (gated.values != nullptr) break;
  }
  if (matmul.tiles == nullptr) {
    // Smaller tiles unpack more often, but that is better than idle multiprocessors. The sums do not change.
    const int wanted_tiles = ceil_div(context.stream.properties().multiprocessors, blocks.x);
    arguments.tile_rows =
        std::min(arguments.tile_rows, round_up(ceil_div(matmul.rows, wanted_tiles), Panel::kLineGrain));
  }
  blocks.y = matmul.tiles != nullptr ? matmul.tile_count : ceil_div(matmul.rows, arguments.tile_rows);
  const int shared_bytes = input_bytes(arguments.tile_rows) + weight_bytes(context, matmul.projections);
  context.stream.launch(multiply_tiles, {blocks, kThreads, shared_bytes}, arguments);
}

}  // namespace

int matmul_tile_rows(const Context& context, std::span<const ops::Projection> projections) {
  const int room = context.stream.properties().shared_bytes - weight_bytes(context, projections);
  int rows = Panel::kMaxLines;
  while (input_bytes(rows) > room) rows -= Panel::kLineGrain;
  return rows;
}

void launch_matmul(Context& context, const Matmul& matmul) { launch_jobs(context, matmul, {}); }

RoundedRows launch_gated(Context& context, const Matmul& matmul) {
  const ops::Matrix& gate = matmul.projections[0].weights;
  const ops::Matrix& up = matmul.projections[1].weights;
  if (kWeightTiles == 1 || gate.type != up.type || gate.stride != up.stride || gate.data == up.data ||
      gate.rows % Panel::kTerms != 0)
    return gate_outputs(context, matmul);
  const RoundedRows gated = RoundedRows::in_scratch(context, matmul.rows, gate.rows);
  launch_jobs(context, matmul, gated);
  return gated;
}

}  // namespace varve::gpu::VARVE_TARGET
