// Matrices times generated rows: where decoding spends its time.
//
// Bound by memory, and by the wait at the start of so short a kernel. Blocks are dealt out to the products by
// their bytes. A block rounds its input once; then each wave, on its own, copies a unit of 1 to 4 weight rows
// to shared memory and multiplies it. The first unit is on its way before the
// kernel ahead ends. A block takes half of a multiprocessor, which leaves the other half to the next kernel's
// early start. Without picks, a block takes a *tile* of up to four input rows, each with its own sums.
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
constexpr int kLeastPickBlocks = 2;
constexpr int kMostTileRows = 4;
/// The shared memory that the card keeps for each block.
constexpr int kReservedBytes = 1024;

struct Job {
  Matvec product;
  Book book;
  int first_block = 0;
  int blocks = 0;  ///< For each slot.
  int lanes = 0;   ///< For each row.
  int waves = 0;   ///< That have room for a unit.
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

/// A wave's walk over its units, and a lane's part in it.
struct Walk {
  const Job& job;
  int lane;  ///< Within its row.
  int row_step;
  int first_row;  ///< Of the current unit.
  int row_in_unit;
  std::uint8_t* stage;
  const std::uint8_t* weights = nullptr;

  [[nodiscard]] VARVE_DEVICE int rows() const { return job.product.weights.rows; }

  /// Lanes past the matrix's end repeat its last row.
  [[nodiscard]] VARVE_DEVICE const std::uint8_t* source(int unit_row, int segment) const {
    const int row = std::min(unit_row + row_in_unit, rows() - 1);
    return weights + std::int64_t{row} * job.row_bytes + segment * job.segment_bytes;
  }

  VARVE_DEVICE void fetch(int unit_row, int segment) const {
    if (unit_row < rows()) {
      const int bytes = std::min(job.segment_bytes, job.row_bytes - segment * job.segment_bytes);
      stage_bytes(stage, source(unit_row, segment), bytes, lane, job.lanes);
    }
    wave::commit_copies();
  }

  /// Leaves `weights` null if the pick is skipped.
  VARVE_DEVICE void start(int pick) {
    const Matvec& product = job.product;
    const int matrix = product.picks.matrices != nullptr ? product.picks.matrices[pick] : 0;
    if (matrix < 0) return;
    weights = product.weights[matrix].data;
    fetch(first_row, 0);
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
  const bool as_floats = quant::is_float(matrix.type);
  const int block = wave::block_x() - job.first_block;
  const int first_input = kTileRows == 1 ? wave::block_y() : wave::block_y() * jobs.tile_rows;
  const int inputs = kTileRows == 1 ? 1 : std::min(jobs.tile_rows, jobs.rows - first_input);
  const int pick = first_input * product.picks.slots + block / job.blocks;

  const int unit_rows = wave::kLanes / job.lanes;
  const int row_in_unit = wave::lane() / job.lanes;
  const int first_unit = block % job.blocks + wave::index() * job.blocks;
  std::uint8_t* stages = wave::shared() + job.input_bytes + job.book.bytes;
  Walk walk{.job = job,
            .lane = wave::lane() % job.lanes,
            .row_step = job.blocks * job.waves * unit_rows,
            .first_row = wave::index() < job.waves ? first_unit * unit_rows : matrix.rows,
            .row_in_unit = row_in_unit,
            .stage = stages + (wave::index() * unit_rows + row_in_unit) * job.pitch};

  const std::uint32_t* book = job.book.stage(wave::shared() + job.input_bytes);
  const bool knows_weights = product.picks.matrices == nullptr || product.follows_experts;
  if (knows_weights) walk.start(pick);
  wave::await_inputs();
  if (!knows_weights) walk.start(pick);

  if (walk.weights == nullptr) {
    wave::commit_copies();
    return wave::await_copies();
  }

  int input_row = product.follows_experts ? pick : first_input;
  if (!product.follows_experts && product.picks.input_rows != nullptr)
    input_row = product.picks.input_rows[input_row];
  const StagedInput input(wave::shared(), inputs, matrix.columns);
  input.fill(product.input, std::int64_t{input_row} * (matrix.columns / 4), as_floats);
  if (job.book.bytes > 0) wave::await_copies();
  wave::sync_block();

  const int groups = matrix.columns / quant::kGroupValues;
  for (; walk.first_row < matrix.rows; walk.first_row += walk.row_step) {
    Quad sums[kTileRows] = {};
    for (int segment = 0, group = 0; group < groups; ++segment, group += job.segment_groups) {
      wave::await_copies();
      wave::sync_wave();
      const std::uint8_t* staged = walk.stage + offset_in_piece(walk.source(walk.first_row, segment));
      const int count = std::min(job.segment_groups, groups - group);
      quant::with_format(matrix.type, [&](auto format) {
        input.accumulate<decltype(format)>(sums, staged, group, count, walk.lane, job.lanes, book);
      });
      wave::sync_wave();
      const bool row_ends = group + count == groups;
      walk.fetch(row_ends ? walk.first_row + walk.row_step : walk.first_row, row_ends ? 0 : segment + 1);
    }

    const int row = walk.first_row + row_in_unit;
    VARVE_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      if (i >= inputs) break;
      const float result = StagedInput::fold(sums[i], job.lanes, as_floats);
      if (walk.lane == 0 && row < matrix.rows)
        product.output[std::int64_t{pick + i} * matrix.rows + row] = result;
    }
  }
}

int input_bytes(const ops::Matrix& matrix, int rows) {
  return StagedInput::bytes(rows, matrix.columns, quant::is_float(matrix.type));
}

/// As many as leave half of a block's shared memory to the weights, in tiles of like size.
int tile_rows(std::span<const Matvec> products, int rows, int shared_bytes) {
  int most = kMostTileRows;
  for (const Matvec& product : products) {
    if (!product.weights.present()) continue;
    if (product.picks.matrices != nullptr) return 1;
    most = std::clamp(shared_bytes / 4 / input_bytes(product.weights, 1), 1, most);
  }
  return ceil_div(rows, ceil_div(rows, most));
}

/// The order of a row's sum follows from this, so it depends on the matrix alone. It keeps a unit near 4 KB.
int lanes_per_row(const Matvec& product) {
  const std::int64_t bytes = product.weights.row_bytes();
  if (product.picks.matrices != nullptr || bytes <= 1400) return ops::exact::kGroupSums;
  return bytes <= 2900 ? 16 : 32;
}

/// Divides a block's shared memory, and returns how much of it the job uses.
int lay_out(Job& job, int shared_bytes) {
  const ops::Matrix& matrix = job.product.weights;
  const int unit_rows = wave::kLanes / job.lanes;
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
  return fixed + job.waves * unit_rows * job.pitch;
}

}  // namespace

void launch_matvecs(Context& context, int rows, std::span<const Matvec> products) {
  const Properties& card = context.stream.properties();
  Jobs jobs{.rows = rows, .tile_rows = tile_rows(products, rows, card.shared_bytes)};
  const int tiles = ceil_div(rows, jobs.tile_rows);
  int slots = 0;
  bool routed = false;
  for (const Matvec& product : products) {
    const ops::Matrix& matrix = product.weights;
    if (!matrix.present()) continue;
    jobs.job[jobs.count++] = {.product = product,
                              .book = Book::from(context.code_book(matrix.type)),
                              .blocks = 1,
                              .lanes = lanes_per_row(product),
                              .row_bytes = static_cast<int>(matrix.row_bytes()),
                              .input_bytes = input_bytes(matrix, jobs.tile_rows)};
    slots += product.picks.slots;
    routed |= product.picks.matrices != nullptr;
  }
  const std::span<Job> used(jobs.job, jobs.count);

  // Experts take both halves of each multiprocessor: unpacking bounds them, and few could start early.
  // Each further block goes to the job whose blocks have the most to read.
  const auto load = [](const Job& job) { return job.product.weights[0].bytes() / job.blocks; };
  int row_blocks = card.multiprocessors * (routed ? 2 : 1);
  // Many tiles fill the card with a few blocks each.
  const int resident_blocks = 2 * card.multiprocessors;
  if (used[0].product.picks.input_rows != nullptr) {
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
  context.stream.launch(jobs.tile_rows == 1 ? multiply_rows<1> : multiply_rows<kMostTileRows>, shape, jobs);
}

}  // namespace varve::gpu::VARVE_TARGET
