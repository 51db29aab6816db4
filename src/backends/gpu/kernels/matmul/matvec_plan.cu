#include "backends/gpu/kernels/matmul/matvec_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>

#include "backends/gpu/kernels/expert_picker.h"
#include "backends/gpu/kernels/matmul/byte_tiles.h"
#include "backends/gpu/kernels/matmul/matvec_tasks.h"
#include "backends/gpu/kernels/matmul/row_dot.h"
#include "varve/error.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

/// What a block that has a multiprocessor to itself leaves to the small kernels before and after it.
constexpr int kNeighbourBytes = 24 << 10;
constexpr int kLargestBlockValues = 256;
/// A larger stage keeps a wave waiting longer for its first.
constexpr int kMostStageBytes = 5120;
/// A multiprocessor needs about this many stages to keep memory busy. Copies of a code book get what is left.
constexpr int kWantedStages = 28;
/// The weights that a block asks for before its input is there, and the most if those are all that it needs.
constexpr int kEarlyBytes = 84 << 10;
constexpr int kMostEarlyBytes = 120 << 10;

/// What each block of a launch has.
struct Budget {
  int blocks = 0;  ///< In the whole launch.
  int waves = MatvecJobs::kWaves;
  int room = 0;        ///< The shared memory that it should take.
  int most_bytes = 0;  ///< The shared memory that it can take.
  /// A code book gets copies only if the block then stays within this, and within its room.
  int most_with_copies = most_bytes;
  int early_bytes = kEarlyBytes;
  int stage_bytes = kMostStageBytes;  ///< The most.
};

int input_pitch(const ops::Matrix& matrix) {
  return StagedInput::row_bytes(matrix.columns, quant::is_float(matrix.type));
}

int most_rows(const ops::Matrix& matrix, int room) {
  return static_cast<int>(
      std::bit_floor<unsigned>(std::clamp(room / input_pitch(matrix), 1, +MatvecJobs::kMostTileRows)));
}

/// The order of a row's sum follows from this, so it depends on the matrix alone. More rows in a pass share
/// the reads of the input, and fewer keep more waves at work.
int lane_bits_of(const Matvec& product) {
  static_assert(wave::kLanes >> 2 == ops::exact::kGroupSums);
  const ops::Matrix& matrix = product.weights;
  if (matrix.columns <= 1024 && StagedInput::has_short_blocks(matrix.type)) return 3;
  if (product.picks.present() || matrix.row_bytes() <= 1400 || matrix.rows >= 4096) return 2;
  // The keys and values of attention come beside its much larger queries.
  if (matrix.rows <= 512) return quant::is_float(matrix.type) ? 0 : 2;
  return 1;
}

/// Byte tiles need the order of eight sums. They take eight rows of weights for a wave, so there must be
/// many.
bool suit_byte_tiles(const Properties& gpu, std::span<const Matvec> products, int rows) {
  constexpr int kLeastWaves = 8;
  int weight_rows = 0;
  for (const Matvec& product : products) {
    if (!product.weights.present() || quant::is_float(product.weights.type)) continue;
    if (product.picks.present() || lane_bits_of(product) < 2) return false;
    weight_rows += product.weights.rows;
  }
  return !wave::kIsAmd && rows >= 5 && weight_rows >= 8 * kLeastWaves * gpu.multiprocessors;
}

int tile_rows_of(const Matvec& product, int rows, int input_room) {
  const int most = most_rows(product.weights, input_room);
  if (product.picks.tiles != nullptr) return most;
  if (product.picks.present()) return std::min(static_cast<int>(std::bit_ceil<unsigned>(rows)), most);
  return ceil_div(rows, ceil_div(rows, most));
}

MatvecJob job_for(const Context& context, const Matvec& product, const MatvecJobs& jobs, int input_room) {
  const ops::Matrix& matrix = product.weights;
  const bool has_picks = product.picks.present();
  const int tile_rows = tile_rows_of(product, jobs.window_rows, input_room);
  MatvecJob job{
      .product = product,
      .book = {Book::from(context.code_book(matrix.type)), quant::book_entry_bytes(matrix.type)},
      .tile_rows = tile_rows,
      .tiles = has_picks ? jobs.window_rows * product.picks.slots : ceil_div(jobs.window_rows, tile_rows),
      .is_weighted = has_picks && !jobs.is_alone,
      .lane_bits = lane_bits_of(product),
      .row_bytes = static_cast<int>(matrix.row_bytes()),
      .input_pitch = input_pitch(matrix)};
  if (jobs.is_on_tiles && !quant::is_float(matrix.type)) {
    job.lane_bits = 3;
    job.input_padding = byte_tile_padding(matrix.columns);
    job.input_pitch += job.input_padding * int{sizeof(InputGroup)};
  }
  if (!has_picks && product.input.kind == Input::Kind::kPlain) {
    job.rounded = reinterpret_cast<const InputGroup*>(context.copy_of(
        product.input.values, InputGroup::bytes_for(std::int64_t{jobs.rows} * matrix.columns)));
  }
  return job;
}

/// How many tiles a job is likely to have. Rows agree on their experts more often than by chance.
double likely_tiles(const MatvecJob& job) {
  if (!job.is_weighted) return job.tiles;
  const double experts = 0.5 * job.product.weights.count;
  return std::max(experts * -std::expm1(-job.tiles / experts), 1.0 * job.tiles / job.tile_rows);
}

/// How long a job takes, in bytes read. Unpacking a value takes as long as reading half a byte, and each
/// further row adds to that.
double cost_of(const MatvecJob& job, bool is_routed) {
  const ops::Matrix& matrix = job.product.weights;
  const bool has_picks = job.product.picks.present();
  const double tiles = likely_tiles(job);
  const double rows = has_picks ? job.tiles / tiles : job.tile_rows;
  const double value_cost = quant::is_float(matrix.type) ? 24 + 9 * rows : 3 + rows;
  const double cost =
      tiles * (static_cast<double>(matrix[0].bytes()) + 1.0 * matrix.rows * matrix.columns * value_cost / 8);
  if (!is_routed || has_picks) return cost;
  // The shared expert of one row need not wait for the routing. That of several must not be the last to end,
  // even if they agree on their other experts.
  if (job.tile_rows > 1) return 1.4 * cost;
  return job.product.input.kind == Input::Kind::kPlain ? 0.8 * cost : cost;
}

/// Each further block goes to the job whose blocks have the most to do. A block multiplies `side_by_side`
/// units in the time of one.
void deal_blocks(std::span<MatvecJob> jobs, int blocks, bool is_routed, int side_by_side) {
  const auto step = [](const MatvecJob& job) { return job.is_weighted ? 1 : job.tiles; };
  double costs[ops::Linear::kMaxProjections] = {};
  for (MatvecJob& job : jobs) {
    costs[&job - jobs.data()] = cost_of(job, is_routed);
    blocks -= job.blocks = step(job);
  }
  const auto block_cost = [&](const MatvecJob& job) {
    const double cost = costs[&job - jobs.data()];
    if (is_routed || quant::is_float(job.product.weights.type)) return cost / job.blocks;
    const int units = job.tiles * ceil_div(job.product.weights.rows, 1 << job.lane_bits);
    return cost / units * round_up(ceil_div(units, job.blocks), side_by_side);
  };
  while (true) {
    MatvecJob& busiest = *std::ranges::max_element(jobs, {}, block_cost);
    blocks -= step(busiest);
    const std::int64_t rows = std::int64_t{busiest.product.weights.rows} * busiest.tiles;
    if (blocks < 0 || busiest.blocks << busiest.lane_bits >= rows) return;
    busiest.blocks += step(busiest);
  }
}

void cut_segments(MatvecJob& job, int columns) {
  const ops::Matrix& matrix = job.product.weights;
  job.segment_groups = columns / quant::kGroupValues;
  job.segment_bytes = static_cast<int>(quant::bytes_of(matrix.type, columns));
  // Whole rows are adjacent, and stay so unless they would then start in the same banks.
  const bool is_one_span = columns == matrix.columns && job.row_bytes % 64 != 0;
  job.span_bits = is_one_span ? 0 : job.lane_bits;
  job.pitch = is_one_span
                  ? job.row_bytes
                  : staged_pitch(job.segment_bytes + wave::kCopyBytes) + job.row_bytes % wave::kCopyBytes;
  job.stage_bytes = staged_pitch(job.pitch * job.unit_rows);
}

/// Places the tasks, the input and the code book in shared memory.
void lay_out_tables(MatvecJob& job, const Budget& budget) {
  int tasks = 1;
  int input_bytes = 0;
  job.input_rows = StagedInput::padded(job.tile_rows);
  if (job.is_weighted) {
    // The most tasks are those of single rows in a stretch that full tiles have made long.
    constexpr int kCost = MatvecJob::kUnpackingCost;
    tasks = std::min(job.tiles, ceil_div(job.tiles * (kCost + job.tile_rows), (kCost + 1) * job.blocks) + 3);
    job.input_rows = std::max(
        job.input_rows, std::min({budget.room / 7 / job.input_pitch, tasks * job.input_rows, +wave::kLanes}));
    const int threads = budget.waves * wave::kLanes;
    job.pick_lane_bits = std::min(static_cast<int>(std::bit_width<unsigned>(threads / job.tiles)) - 1,
                                  +MatvecJob::kMostPickLaneBits);
    input_bytes = threads * int{sizeof(int)};
  }
  input_bytes = std::max(input_bytes, job.input_rows * job.input_pitch);
  job.inputs_at = MatvecJobs::kWavesBytes + static_cast<int>(sizeof(TaskList) + tasks * sizeof(Task));
  job.book_at = job.inputs_at + round_up(input_bytes, wave::kCopyBytes);
  const int stage_bytes = std::min(job.row_bytes << job.lane_bits, +kMostStageBytes);
  job.book.fit(std::min(budget.room, budget.most_with_copies) - job.book_at - kWantedStages * stage_bytes);
  job.stages_at = job.book_at + job.book.bytes();
}

/// How many units a block is likely to have.
int block_units_of(const MatvecJob& job) {
  return static_cast<int>(
      std::ceil(ceil_div(job.product.weights.rows, job.unit_rows) * likely_tiles(job) / job.blocks));
}

/// Chooses the units and their segments, for `room` bytes of stages. Returns whether all of a block's weights
/// are to be asked for early.
bool shape_stages(MatvecJob& job, int room, int most_bytes, bool is_alone) {
  const int columns = job.product.weights.columns;
  cut_segments(job, columns);
  if (!job.is_weighted && block_units_of(job) <= job.waves &&
      job.waves * job.stage_bytes <= std::min(room, +kMostEarlyBytes) && wave::kCopiesInBackground) {
    return true;
  }

  // A segment holds whole blocks, and as many groups for each lane.
  const int grain = kLargestBlockValues << std::max(2 - job.lane_bits, 0);
  const int wanted_bytes = std::min(room / std::min(job.waves, +MatvecJobs::kWaves), most_bytes);
  for (int segments = 2; job.stage_bytes > wanted_bytes && job.segment_groups * quant::kGroupValues > grain;
       ++segments)
    cut_segments(job, std::min(columns, round_up(ceil_div(columns, segments), grain)));

  // Short rows are staged for several passes at once, as long as each wave still gets a few units.
  if (!is_alone && job.span_bits == 0 && job.segment_bytes == job.row_bytes) {
    const int most = std::min(room / job.waves, most_bytes) / job.stage_bytes;
    job.unit_rows *= std::max(std::min(most, block_units_of(job) / (4 * job.waves)), 1);
    cut_segments(job, columns);
  }
  return false;
}

/// Works out what would take each thread a division.
void derive_steps(MatvecJob& job, int early_bytes) {
  const int early = std::min(early_bytes / job.stage_bytes, job.waves * job.depth);
  job.early_stages = early / job.waves;
  job.early_waves = early % job.waves;
  job.row_step = job.waves * job.unit_rows;
  job.span_rows = job.unit_rows >> job.span_bits;
  job.skipped_bytes = (job.row_step - 1) * job.row_bytes;
  job.units = ceil_div(job.product.weights.rows, job.unit_rows);
  job.tile_blocks = job.is_weighted ? job.blocks : job.blocks / job.tiles;
  job.fraction = ceil_div<std::int64_t>(std::int64_t{1} << MatvecJob::kFractionBits, job.tile_blocks);
  job.block_units = job.units / job.tile_blocks;
  job.spare_units = job.units % job.tile_blocks;
}

/// Divides a block's shared memory, and returns how much of it the job uses: more than the budget's room
/// only if it must.
int lay_out(MatvecJob& job, const Budget& budget, bool is_alone) {
  lay_out_tables(job, budget);
  job.unit_rows = 1 << job.lane_bits;
  const int units = block_units_of(job);
  job.waves = job.is_weighted ? budget.waves : ceil_div(units, ceil_div(units, budget.waves));
  int room = budget.room - job.stages_at;
  const bool comes_early = shape_stages(job, room, budget.stage_bytes, is_alone);

  if (std::min(job.waves, +MatvecJobs::kWaves) * job.stage_bytes > room)
    room = budget.most_bytes - job.stages_at;
  job.waves = std::min(job.waves, room / job.stage_bytes);
  if (job.waves <= 0) {
    throw Error("a matrix with rows of " + std::to_string(job.product.weights.columns) +
                    " values is too wide for this GPU",
                "use a quantised file of the model, or --device cpu");
  }
  const int batches = ceil_div(block_units_of(job), job.waves) * ceil_div(job.row_bytes, job.segment_bytes);
  job.depth = std::min({batches, room / (job.waves * job.stage_bytes), +wave::kMostQueueDepth});
  derive_steps(job, comes_early ? kMostEarlyBytes : budget.early_bytes);
  return job.stages_at + job.waves * job.depth * job.stage_bytes;
}

int expert_input_room(const Properties& gpu) { return gpu.shared_bytes / 4; }

/// A launch leaves room for its neighbours where it can, so that each starts early. `routed` is its first
/// product with picks, or null.
Budget budget_for(const Context& context, const MatvecJobs& jobs, const Matvec* routed) {
  const Properties& gpu = context.stream.properties();
  Budget budget{.blocks = context.free_multiprocessors(),
                .room = gpu.shared_bytes - kNeighbourBytes,
                .most_bytes = gpu.shared_bytes};
  if (jobs.is_on_tiles) {
    budget.room = gpu.shared_bytes;
    budget.stage_bytes = 3800;
    budget.early_bytes = 84 << 10;
    return budget;
  }
  if (routed == nullptr) {
    // From four rows on, the arithmetic takes so long that more waves gain more than the neighbours lose.
    if (jobs.rows >= 4) budget.waves = MatvecJobs::kMostWaves;
    return budget;
  }
  if (jobs.is_alone) {
    budget.room = routed->follows_experts ? gpu.half_shared_bytes() : gpu.shared_bytes * 2 / 3;
    // The down product takes twice as long if copies of a code book keep it from starting beside gate and up.
    budget.most_with_copies = gpu.shared_bytes * 3 / 5;
    return budget;
  }
  // The experts of several rows come two blocks at a time, so that one starts while the other works. But a
  // multiprocessor with the room for copies of a code book is better off with one block that has them, unless
  // it is to run beside a prefill's other kernels.
  constexpr int kRoomForCopies = 200 << 10;
  budget.early_bytes = 32 << 10;
  const bool has_book = !context.code_book(routed->weights.type).empty();
  if (has_book && routed->picks.tiles == nullptr && gpu.shared_bytes >= kRoomForCopies) {
    budget.waves = MatvecJobs::kMostWaves;
    budget.room = gpu.shared_bytes;
  } else {
    budget.blocks *= 2;
    budget.room = gpu.half_shared_bytes();
  }
  return budget;
}

}  // namespace

int matvec_tile_rows(const Context& context, const ops::Matrix& matrix) {
  return most_rows(matrix, expert_input_room(context.stream.properties()));
}

Launch plan_matvecs(const Context& context, std::span<const Matvec> products, MatvecJobs& jobs) {
  const Properties& gpu = context.stream.properties();
  const auto routed = std::ranges::find_if(
      products, [](const Matvec& product) { return product.weights.present() && product.picks.present(); });
  const bool is_routed = routed != products.end();
  jobs.is_on_tiles = suit_byte_tiles(gpu, products, jobs.rows);
  const Budget budget = budget_for(context, jobs, is_routed ? &*routed : nullptr);
  const int threads = budget.waves * wave::kLanes;
  const int windows = ceil_div(jobs.rows, threads / (is_routed ? routed->picks.slots : 1));
  jobs.window_rows = ceil_div(jobs.rows, windows);

  const int input_room = is_routed ? expert_input_room(gpu) : gpu.shared_bytes * 3 / 8;
  for (const Matvec& product : products) {
    if (product.weights.present()) jobs.job[jobs.count++] = job_for(context, product, jobs, input_room);
  }
  const std::span<MatvecJob> used(jobs.job, jobs.count);
  deal_blocks(used, budget.blocks, is_routed, jobs.is_on_tiles ? budget.waves : 4);

  Launch shape{.blocks = {0, windows}, .threads = threads};
  for (MatvecJob& job : used) {
    job.first_block = shape.blocks.x;
    job.threads = threads;
    shape.blocks.x += job.blocks;
    shape.shared_bytes = std::max(shape.shared_bytes, lay_out(job, budget, jobs.is_alone));
    // A block picks its expert in the memory of its stages.
    if (jobs.route.logits != nullptr && job.product.picks.present())
      shape.shared_bytes = std::max(shape.shared_bytes, job.stages_at + int{sizeof(ExpertPicker)});
  }
  // The last block of a kernel that runs beside another waits for that one, so it gets no work.
  if (jobs.runs_beside) ++shape.blocks.x;
  // Blocks that start early would pair up where the kernel ahead has left a gap, and take twice as long.
  if (budget.blocks == context.free_multiprocessors() &&
      (!jobs.is_alone || used[0].product.input.kind == Input::Kind::kPlain))
    shape.shared_bytes = std::max(shape.shared_bytes, gpu.exclusive_shared_bytes());
  return shape;
}

}  // namespace varve::gpu::VARVE_TARGET
