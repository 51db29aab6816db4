// Matrices times generated rows: where decoding spends its time.
//
// Bound by memory, and by the wait at the start of so short a kernel. Blocks are dealt out to the products by
// their bytes. A block rounds its input once; then each wave, on its own, copies a unit of 1 to 4 weight rows
// to shared memory and multiplies it. The first unit is on its way before the
// kernel ahead ends. A block takes half of a multiprocessor, which leaves the other half to the next kernel's
// early start. Unless each row picks for itself, a block takes a *tile* of up to four input rows, each with
// its own sums.
#include "gpu/kernels/products/matvec.h"

#include <algorithm>

#include <string>

#include "gpu/kernels/products/row_dot.h"
#include "gpu/kernels/products/staging.h"
#include "varve/error.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kWaves = 16;
constexpr int kThreads = kWaves * wave::kLanes;
/// Long rows are staged in segments. These hold whole blocks, and as many groups for each lane.
constexpr int kSegmentGrain = 1024;
constexpr int kLeastPickBlocks = 4;
constexpr int kMostTileRows = 4;
constexpr int kFractionBits = 32;
/// The shared memory that the card keeps for each block.
constexpr int kReservedBytes = 1024;

struct Job {
  Matvec product;
  Book book;
  int first_block = 0;
  int blocks = 0;                    ///< For each slot.
  std::int64_t slots_per_block = 0;  ///< With kFractionBits, which spares every thread a division.
  int unit_bits = 0;                 ///< A unit has 2 to this power of rows.
  int row_step = 0;                  ///< From one unit of a wave to its next.
  int waves = 0;                     ///< That have room for a unit.
  int row_bytes = 0;
  int segment_groups = 0;
  int segment_bytes = 0;
  int pitch = 0;
  int input_bytes = 0;
};

struct Jobs {
  Job job[ops::Linear::kMaxProjections];
  int count = 0;
  int rows = 0;  ///< Of the input.
  int tile_rows = 1;
};

/// A wave's walk over its units. To fetch, a row's lanes are adjacent; to multiply, the lanes of adjacent
/// rows are, since shared memory serves neighbours that read the same input at once.
struct Walk {
  const Job& job;
  int first_row;  ///< Of the current unit.
  std::uint8_t* stages;
  const std::uint8_t* weights = nullptr;

  [[nodiscard]] VARVE_DEVICE int rows() const { return job.product.weights.rows; }
  [[nodiscard]] VARVE_DEVICE int lanes() const { return wave::kLanes >> job.unit_bits; }
  [[nodiscard]] VARVE_DEVICE int own_row() const { return wave::lane() & ((1 << job.unit_bits) - 1); }
  [[nodiscard]] VARVE_DEVICE int own_lane() const { return wave::lane() >> job.unit_bits; }

  /// Lanes past the matrix's end repeat its last row.
  [[nodiscard]] VARVE_DEVICE const std::uint8_t* source(int row, int segment) const {
    return weights + std::int64_t{std::min(row, rows() - 1)} * job.row_bytes + segment * job.segment_bytes;
  }
  [[nodiscard]] VARVE_DEVICE const std::uint8_t* staged(int segment) const {
    return stages + own_row() * job.pitch + offset_in_piece(source(first_row + own_row(), segment));
  }

  VARVE_DEVICE void fetch(int unit_row, int segment) const {
    if (unit_row < rows()) {
      const int row = (wave::lane() << job.unit_bits) / wave::kLanes;
      const int bytes = std::min(job.segment_bytes, job.row_bytes - segment * job.segment_bytes);
      stage_bytes(stages + row * job.pitch, source(unit_row + row, segment), bytes,
                  wave::lane() & (lanes() - 1), lanes());
    }
    wave::commit_copies();
  }

  /// Leaves `weights` null if the matrix is skipped.
  VARVE_DEVICE void start(int matrix) {
    if (matrix < 0) return;
    weights = job.product.weights[matrix].data;
    fetch(first_row, 0);
  }

  /// `output` is that of the first input row.
  template <class Format, int kTileRows>
  VARVE_DEVICE void multiply(const StagedInput& input, const std::uint32_t* book, float* output) {
    const int groups = job.product.weights.columns / quant::kGroupValues;
    for (; first_row < rows(); first_row += job.row_step) {
      Quad sums[kTileRows] = {};
      for (int segment = 0, group = 0; group < groups; ++segment, group += job.segment_groups) {
        wave::await_copies();
        wave::sync_wave();
        const int count = std::min(job.segment_groups, groups - group);
        input.accumulate<Format>(sums, staged(segment), group, count, own_lane(), lanes(), book);
        wave::sync_wave();
        const bool row_ends = group + count == groups;
        fetch(row_ends ? first_row + job.row_step : first_row, row_ends ? 0 : segment + 1);
      }
      const int row = first_row + own_row();
      VARVE_UNROLL
      for (int i = 0; i < kTileRows; ++i) {
        if (i > 0 && i >= input.rows()) break;
        const float result = StagedInput::fold<Format>(sums[i], job.unit_bits);
        if (own_lane() == 0 && row < rows()) output[i * rows() + row] = result;
      }
    }
  }
};

template <int kTileRows>
VARVE_KERNEL(kThreads, 2)
void multiply_rows(VARVE_ARGUMENT(Jobs) argument) {
  const Jobs& jobs = wave::in_place(argument);
  int index = 0;
  while (index + 1 < jobs.count && wave::block_x() >= jobs.job[index + 1].first_block) ++index;
  const Job& job = jobs.job[index];
  const Matvec& product = job.product;
  const ops::Matrix& matrix = product.weights;
  const int block = wave::block_x() - job.first_block;
  const int slot = static_cast<int>(block * job.slots_per_block >> kFractionBits);
  const Picks& picks = product.picks;
  const auto own_tile = [&]() -> RowTile {
    if (kTileRows == 1) {
      const int pick = wave::block_y() * picks.slots + slot;
      return {picks.matrices != nullptr ? picks.matrices[pick] : 0, pick, 1};
    }
    if (picks.tiles != nullptr) {
      const RowTile& listed = picks.tiles[wave::block_y()];
      return {listed.expert, listed.first, listed.size};
    }
    const int first = wave::block_y() * jobs.tile_rows;
    return {0, first, std::min(jobs.tile_rows, jobs.rows - first)};
  };

  const int first_unit = block + (wave::index() - slot) * job.blocks;
  Walk walk{job, wave::index() < job.waves ? first_unit << job.unit_bits : matrix.rows,
            wave::shared() + job.input_bytes + job.book.bytes + (wave::index() << job.unit_bits) * job.pitch};
  const std::uint32_t* book = job.book.stage(wave::shared() + job.input_bytes);
  const bool knows_weights = !picks.present() || product.follows_experts;
  RowTile tile;
  if (knows_weights) walk.start((tile = own_tile()).expert);
  wave::await_inputs();
  if (!knows_weights) walk.start((tile = own_tile()).expert);

  if (walk.weights == nullptr) {
    wave::commit_copies();
    return wave::await_copies();
  }

  const StagedInput input(wave::shared(), tile.size, matrix.columns);
  const int row_quads = matrix.columns / 4;
  const std::int64_t first_row = kTileRows == 1 && !product.follows_experts ? wave::block_y() : tile.first;
  input.fill(product.input, quant::is_float(matrix.type), [&](int quad) {
    if (kTileRows == 1 || picks.input_rows == nullptr) return first_row * row_quads + quad;
    return std::int64_t{picks.input_rows[first_row + quad / row_quads]} * row_quads + quad % row_quads;
  });
  if (job.book.bytes > 0) wave::await_copies();
  wave::sync_block();

  quant::with_format(matrix.type, [&](auto format) {
    walk.multiply<decltype(format), kTileRows>(input, book,
                                               product.output + std::int64_t{tile.first} * matrix.rows);
  });
}

int input_bytes(const ops::Matrix& matrix, int rows) {
  return StagedInput::bytes(rows, matrix.columns, quant::is_float(matrix.type));
}

/// In tiles of like size.
int tile_rows(const Context& context, std::span<const Matvec> products, int rows) {
  int most = kMostTileRows;
  for (const Matvec& product : products) {
    if (!product.weights.present()) continue;
    if (product.picks.matrices != nullptr) return 1;
    most = std::min(most, matvec_tile_rows(context, product.weights));
  }
  return products[0].picks.tiles != nullptr ? most : ceil_div(rows, ceil_div(rows, most));
}

/// The order of a row's sum follows from this, so it depends on the matrix alone. It keeps a unit near 4 KB.
int unit_bits_of(const Matvec& product) {
  static_assert(wave::kLanes >> 2 == ops::exact::kGroupSums);
  const std::int64_t bytes = product.weights.row_bytes();
  if (product.picks.present() || bytes <= 1400) return 2;
  return bytes <= 2900 ? 1 : 0;
}

/// Divides a block's shared memory, and returns how much of it the job uses.
int lay_out(Job& job, int shared_bytes) {
  const ops::Matrix& matrix = job.product.weights;
  const int unit_rows = 1 << job.unit_bits;
  const auto pitch_for = [&](int columns) {
    return staged_pitch(static_cast<int>(quant::bytes_of(matrix.type, columns)));
  };
  const int fixed = job.input_bytes + job.book.bytes;
  const int least = fixed + unit_rows * pitch_for(std::min(matrix.columns, kSegmentGrain));
  if (least > shared_bytes) {
    throw Error(
        "a matrix with rows of " + std::to_string(matrix.columns) + " values is too wide for this card",
        "use a quantised file of the model, or --device cpu");
  }
  const int half = (shared_bytes - kReservedBytes) / 2;
  const int room = (2 * least <= half ? half : shared_bytes) - fixed;

  job.waves = std::min(kWaves, ceil_div(ceil_div(matrix.rows, unit_rows), job.blocks));
  int columns = matrix.columns;
  for (int segments = 2; job.waves * unit_rows * pitch_for(columns) > room && columns > kSegmentGrain;
       ++segments) {
    columns = std::min(columns, round_up(ceil_div(matrix.columns, segments), kSegmentGrain));
  }
  job.segment_groups = columns / quant::kGroupValues;
  job.segment_bytes = static_cast<int>(quant::bytes_of(matrix.type, columns));
  job.pitch = pitch_for(columns);
  job.waves = std::min(job.waves, room / (unit_rows * job.pitch));
  job.row_step = job.blocks * job.waves * unit_rows;
  job.slots_per_block = ceil_div<std::int64_t>(std::int64_t{1} << kFractionBits, job.blocks);
  return fixed + job.waves * unit_rows * job.pitch;
}

}  // namespace

/// As many as leave half of a block's shared memory to the weights.
int matvec_tile_rows(const Context& context, const ops::Matrix& matrix) {
  return std::clamp(context.stream.properties().shared_bytes / 4 / input_bytes(matrix, 1), 1, +kMostTileRows);
}

void launch_matvecs(Context& context, int rows, std::span<const Matvec> products) {
  const Properties& card = context.stream.properties();
  Jobs jobs{.rows = rows, .tile_rows = tile_rows(context, products, rows)};
  const bool has_tiles = products[0].picks.tiles != nullptr;
  const int tiles = has_tiles ? rows : ceil_div(rows, jobs.tile_rows);
  int slots = 0;
  bool routed = false;
  for (const Matvec& product : products) {
    const ops::Matrix& matrix = product.weights;
    if (!matrix.present()) continue;
    jobs.job[jobs.count++] = {.product = product,
                              .book = Book::from(context.code_book(matrix.type)),
                              .blocks = 1,
                              .unit_bits = unit_bits_of(product),
                              .row_bytes = static_cast<int>(matrix.row_bytes()),
                              .input_bytes = input_bytes(matrix, jobs.tile_rows)};
    slots += product.picks.slots;
    routed |= product.picks.present();
  }
  const std::span<Job> used(jobs.job, jobs.count);

  // Experts take both halves of each multiprocessor: unpacking bounds them, and few could start early.
  // Each further block goes to the job whose blocks have the most to read.
  const auto load = [](const Job& job) { return job.product.weights[0].bytes() / job.blocks; };
  int row_blocks = card.multiprocessors * (routed ? 2 : 1);
  // Many tiles fill the card with a few blocks each.
  const int resident_blocks = 2 * card.multiprocessors;
  if (has_tiles) {
    row_blocks = std::max(2 * resident_blocks / tiles, kLeastPickBlocks);
  } else if (routed) {
    row_blocks = std::min(row_blocks, 2 * resident_blocks / tiles);
  } else {
    row_blocks = std::min(row_blocks, resident_blocks / tiles);
  }
  for (int spare = row_blocks - slots;;) {
    Job& busiest = *std::ranges::max_element(used, {}, load);
    spare -= busiest.product.picks.slots;
    if (spare < 0 || busiest.blocks == busiest.product.weights.rows) break;
    ++busiest.blocks;
  }

  Launch shape{.blocks = {0, tiles}, .threads = kThreads};
  for (Job& job : used) {
    job.first_block = shape.blocks.x;
    shape.blocks.x += job.blocks * job.product.picks.slots;
    shape.shared_bytes = std::max(shape.shared_bytes, lay_out(job, card.shared_bytes));
  }
  // Blocks that start early would pair up where the kernel ahead has left a gap, and take twice as long.
  if (!routed && tiles == 1 && used[0].product.input.kind == Input::Kind::kPlain)
    shape.shared_bytes = std::max(shape.shared_bytes, card.shared_bytes / 2 + kReservedBytes);
  context.stream.launch(jobs.tile_rows == 1 && !has_tiles ? multiply_rows<1> : multiply_rows<kMostTileRows>,
                        shape, jobs);
}

}  // namespace varve::gpu::VARVE_TARGET
