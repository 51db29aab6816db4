// Attention for decode rows: bound by latency at a short context, and by memory at a long one.
//
// A row's tokens are cut into splits by their number alone. A block takes one split for one group of heads.
// Each of its waves computes all the scores, which is cheaper than sharing them, and a quarter of the
// channels.
#include "backends/gpu/kernels/attention/attend.h"
#include "backends/gpu/kernels/attention/flash.h"

namespace varve::gpu::VARVE_TARGET::attention {
namespace {

constexpr int kWaves = 4;
constexpr int kThreads = kWaves * kLanes;
constexpr int kStages = 3;
constexpr int kWaveColumns = kHeadDim / kWaves;

/// As many tokens as a block has in flight.
constexpr int kSplitGrain = (kStages - 1) * kTile;

struct Arguments {
  ops::Attend op;
  const ops::Row* rows;
  const float* queries;
  Splits splits;
};

using Shared = TokenTile<kTile>[kStages];

/// The grid is [rows, cache heads, splits], so that the splits which a short row lacks come last.
VARVE_KERNEL(kThreads, 3) void attend_split(VARVE_ARGUMENT(Arguments) a) {
  const ops::Attend& op = a.op;
  Shared& ring = *wave::shared<Shared>();
  const ops::Row row = a.rows[wave::block_x()];
  const TokenList list = a.splits.list(op, row, wave::block_x(), wave::block_y(), wave::block_z());
  const int count = list.selection.token_count(row.position);
  if (list.begin >= count) return wave::await_inputs();

  // The list ascends, so the tokens that the kernel ahead is storing come last.
  const bool has_new_tokens = list.end > count - 1 - earlier_rows_in_run(a.rows, list.row);
  if (has_new_tokens) wave::await_inputs();
  TokenStream<kWaves, kTile, kStages> stream(op.cache, list, ring);
  if (!has_new_tokens) wave::await_inputs();

  const int group = op.heads / op.cache.heads;
  auto* query_lines = ring[kStages - 1].keys;
  Head prepared[kTile / kWaves];
  VARVE_UNROLL
  for (int i = 0; i < kTile / kWaves; ++i) {
    const int head = list.cache_head * group + std::min(i * kWaves + wave::index(), group - 1);
    prepared[i] = Head::load(a.queries + (std::int64_t{list.row} * op.heads + head) * kHeadDim);
  }
  VARVE_UNROLL
  for (int i = 0; i < kTile / kWaves; ++i) prepared[i].store(query_lines[i * kWaves + wave::index()]);
  wave::sync_block();
  const Queries queries(query_lines);

  RunningSoftmax<kWaveColumns / kTile> softmax;
  for (int index = list.begin; index < list.end; index += kTile) {
    const TokenTile<kTile>& tile = stream.next();
    softmax.add(queries, tile, for_all_queries(stream.present()), wave::index() * kWaveColumns);
  }
  VARVE_UNROLL
  for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
    const int line = Sums::row_of_slot(slot);
    const std::int64_t split = a.splits.index(list.row, list.cache_head * group + line, wave::block_z());
    softmax.write(slot, a.splits, line < group ? split : -1, wave::index() * kWaveColumns);
  }
}

}  // namespace

void attend_decode(Context& context, const ops::Step& step, const ops::Attend& op) {
  auto* queries = context.scratch<float>(std::int64_t{step.size} * op.heads * kHeadDim);
  store_entries(context, step, op, queries);
  const Splits splits = Splits::in_scratch(context, op, 0, step.size, kSplitGrain, Splits::kMost);
  context.stream.launch(attend_split, {{step.size, op.cache.heads, splits.count}, kThreads, sizeof(Shared)},
                        {op, step.rows, queries, splits});
  merge(context, step, op, splits);
}

}  // namespace varve::gpu::VARVE_TARGET::attention
