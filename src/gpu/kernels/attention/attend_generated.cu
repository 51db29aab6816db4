// Attention for generated rows: bound by latency at a short context, and by memory at a long one.
//
// A row's tokens are cut into splits by their number alone. A block takes one split for one group of heads.
// Each of its waves computes all the scores, which is cheaper than sharing them, and a quarter of the
// channels. A second kernel merges the splits in a fixed order.
//
// No kernel runs ahead to store the step's own keys and values. The blocks that need them compute them, and
// put them where the cache's copy would have gone, so a row has the same bits whichever step its forerunners
// came in.
#include "gpu/kernels/attention/attend.h"
#include "gpu/kernels/attention/flash.h"

namespace varve::gpu::VARVE_TARGET::attention {
namespace {

constexpr int kWaves = 4;
constexpr int kThreads = kWaves * kLanes;
constexpr int kStages = 3;
constexpr int kWaveColumns = kHeadWidth / kWaves;
constexpr int kMaxSplits = 128;
/// As many tokens as a block has in flight.
constexpr int kSplitGrain = (kStages - 1) * kTile;

VARVE_DEVICE int split_tokens(int count) { return round_up(ceil_div(count, kMaxSplits), kSplitGrain); }

/// A split's sums are those of 2^(score - peak) * value, and `total` is that of the weights.
struct alignas(8) SplitWeight {
  float peak;
  float total;
};

struct Arguments {
  ops::Attend op;
  const ops::Row* rows = nullptr;
  int splits = 0;
  float* sums = nullptr;           ///< [step.size, heads, splits, kHeadWidth]
  SplitWeight* weights = nullptr;  ///< [step.size, heads, splits]

  [[nodiscard]] VARVE_DEVICE std::int64_t split_index(int row, int head, int split) const {
    return (std::int64_t{row} * op.heads + head) * splits + split;
  }
};

struct Shared {
  TokenTile<kTile> ring[kStages];
  TokenTile<ops::kMaxGeneratedRun> fresh;  ///< Line i has the token i positions before the row's.
};

/// Replaces the tile's tokens that belong to this step, whose cells may not have been written yet.
VARVE_DEVICE void patch_tile(TokenTile<kTile>& tile, const TokenList& list, int first_index,
                             int earlier_rows) {
  const auto& fresh = wave::shared<Shared>()->fresh;
  const int piece = wave::lane() * kPieceValues;
  for (int line = wave::index(); line < std::min(+kTile, list.end - first_index); line += kWaves) {
    const int back = list.position - list.token(first_index + line);
    if (back > earlier_rows) continue;
    store_pack(&tile.keys[line][piece], load_pack<kPieceValues>(&fresh.keys[back][piece]));
    store_pack(&tile.values[line][piece], load_pack<kPieceValues>(&fresh.values[back][piece]));
  }
  wave::sync_block();
}

/// Its first 262,144 tokens.
VARVE_DEVICE void prefetch_page_table(const ops::PageTable& table, const ops::Row& row) {
  constexpr int kLineEntries = 32;
  const std::int32_t* pages = table.pages + std::int64_t{row.sequence} * table.pages_per_sequence;
  const int entry = wave::thread() * kLineEntries;
  if (entry <= row.position / ops::kPageTokens) wave::prefetch(pages + entry);
}

VARVE_DEVICE void write_split(const Arguments& a, const TokenList& list,
                              const RunningSoftmax<kWaveColumns / kTile>& softmax) {
  const int group = a.op.heads / a.op.cache.heads;
  VARVE_UNROLL
  for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
    const float total = softmax.total(slot);
    const int line = Sums::row_of_slot(slot);
    if (line >= group) continue;
    const std::int64_t split = a.split_index(list.row, list.cache_head * group + line, wave::block_x());
    if (wave::index() == 0) a.weights[split] = {softmax.peak[slot], total};
    float* sums = a.sums + split * kHeadWidth + wave::index() * kWaveColumns;
    VARVE_UNROLL
    for (int c = 0; c < kWaveColumns / kTile; ++c) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        if (Sums::slot(i) == slot) (sums + Sums::column(i))[c * kTile] = softmax.sums[c].value[i];
      }
    }
  }
}

/// The grid is [splits, cache heads, rows].
VARVE_KERNEL(kThreads, 3) void attend_split(VARVE_ARGUMENT(Arguments) a) {
  const ops::Attend& op = a.op;
  Shared& shared = *wave::shared<Shared>();
  const ops::Row row = a.rows[wave::block_z()];
  TokenList list{selection_of(op), wave::block_z(), row.sequence, row.position, wave::block_y()};
  const int count = list.selection.token_count(row.position);
  list.begin = wave::block_x() * split_tokens(count);
  list.end = std::min(list.begin + split_tokens(count), count);
  if (list.begin >= count) {
    wave::await_inputs();
    return;
  }
  const Head query_gain = Head::load(op.query_gain);
  const Head key_gain = Head::load(op.key_gain);
  const int own_cell = cell_of(op.cache, row.sequence, row.position, list.cache_head);
  const int earlier_rows = earlier_rows_in_run(a.rows, list.row);
  // The list ascends, so the step's own tokens can be no earlier in it.
  const int first_fresh = count - 1 - earlier_rows;

  // Only a sparse row has to wait to learn its tokens.
  const bool sparse = list.selection.is_sparse(row.position);
  if (sparse) {
    prefetch_page_table(op.cache.table, row);
    wave::await_inputs();
  }
  TokenStream<kWaves, kTile, kStages> stream(op.cache, list, shared.ring);
  if (!sparse) wave::await_inputs();

  const int group = op.heads / op.cache.heads;
  const Turn turn = load_turn(op.rotation, list.row);
  Head raw[kTile / kWaves];
  VARVE_UNROLL
  for (int i = 0; i < kTile / kWaves; ++i) {
    const int head = list.cache_head * group + std::min(i * kWaves + wave::index(), group - 1);
    raw[i] = Head::load(op.query_gate + (std::int64_t{list.row} * op.heads + head) * 2 * kHeadWidth);
  }
  if (list.end > first_fresh) {
    for (int back = wave::index(); back <= earlier_rows; back += kWaves) {
      const NewCell fresh = new_cell(op, key_gain, list.row - back, list.cache_head);
      store_as_fetched(fresh.key, fresh.value, shared.fresh, back);
      if (back == 0 && list.end == count) store_cell(op.cache, own_cell, fresh.key, fresh.value);
    }
  }
  auto* query_lines = shared.ring[kStages - 1].keys;
  VARVE_UNROLL
  for (int i = 0; i < kTile / kWaves; ++i) {
    normalised_and_rotated(raw[i], query_gain, op.epsilon, turn)
        .store(query_lines[i * kWaves + wave::index()]);
  }
  wave::sync_block();
  const Queries queries(query_lines);

  RunningSoftmax<kWaveColumns / kTile> softmax;
  for (int index = list.begin; index < list.end; index += kTile) {
    TokenTile<kTile>& tile = stream.next();
    if (index + kTile > first_fresh) patch_tile(tile, list, index, earlier_rows);
    softmax.add(queries, tile, first_tokens(list.end - index), wave::index() * kWaveColumns);
  }
  write_split(a, list, softmax);
}

constexpr int kMergeColumns = 64;
/// So many threads share a column's splits that each has all of its own in flight at once.
constexpr int kMergeParts = 16;
constexpr int kPartThreads = kMergeColumns / 4;

struct MergedParts {
  float sums[kMergeParts][kMergeColumns];
  SplitWeight weights[kMergeParts];
};

/// Brings splits to one peak, and calls `add(i, share)` with the factor for the sums of each.
template <int kCount, class Add>
VARVE_DEVICE SplitWeight merge(const SplitWeight (&weights)[kCount], Add add) {
  SplitWeight merged{kNoPeak, 0};
  VARVE_UNROLL
  for (const SplitWeight& weight : weights) merged.peak = fmaxf(merged.peak, weight.peak);
  VARVE_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const float share = wave::fast_exp2(weights[i].peak - merged.peak);
    merged.total = fmaf(weights[i].total, share, merged.total);
    add(i, share);
  }
  return merged;
}

/// The grid is [kHeadWidth / kMergeColumns, heads, rows].
VARVE_KERNEL(kMergeParts* kPartThreads, 1) void merge_splits(VARVE_ARGUMENT(Arguments) a) {
  MergedParts& parts = *wave::shared<MergedParts>();
  const int row = wave::block_z();
  const int first_column = wave::block_x() * kMergeColumns;
  const std::int64_t head_index = std::int64_t{row} * a.op.heads + wave::block_y();
  const int count = selection_of(a.op).token_count(a.rows[row].position);

  const float gate =
      a.op.query_gate[(2 * head_index + 1) * kHeadWidth + first_column + wave::thread() % kMergeColumns];
  wave::await_inputs();

  constexpr int kOwn = kMaxSplits / kMergeParts;
  const int part = wave::thread() / kPartThreads;
  const int quad = wave::thread() % kPartThreads * 4;
  SplitWeight weights[kOwn];
  Pack<float, 4> sums[kOwn];
  VARVE_UNROLL
  for (int i = 0; i < kOwn; ++i) {
    const bool exists = (i * kMergeParts + part) * split_tokens(count) < count;
    const std::int64_t split = a.split_index(row, wave::block_y(), i * kMergeParts + part);
    weights[i] = exists ? a.weights[split] : SplitWeight{kNoPeak, 0};
    sums[i] = exists ? load_pack<4>(a.sums + split * kHeadWidth + first_column + quad) : Pack<float, 4>{};
  }
  Pack<float, 4> part_sum{};
  const SplitWeight part_weight = merge(weights, [&](int i, float share) {
    VARVE_UNROLL
    for (int j = 0; j < 4; ++j) part_sum[j] = fmaf(sums[i][j], share, part_sum[j]);
  });
  store_pack(&parts.sums[part][quad], part_sum);
  if (quad == 0) parts.weights[part] = part_weight;
  wave::sync_block();

  if (wave::thread() >= kMergeColumns) return;
  float sum = 0;
  const SplitWeight weight = merge(
      parts.weights, [&](int i, float share) { sum = fmaf(parts.sums[i][wave::thread()], share, sum); });
  a.op.output[head_index * kHeadWidth + first_column + wave::thread()] =
      sum * wave::fast_reciprocal(weight.total) * wave::sigmoid(gate);
}

}  // namespace

void attend_generated(Context& context, const ops::Step& step, const ops::Attend& op) {
  int most_tokens = op.cache.table.pages_per_sequence * ops::kPageTokens;
  if (op.selection.blocks != nullptr)
    most_tokens = std::min(most_tokens, (op.selection.budget + 1) * kBlockTokens);
  Arguments a{op, step.rows, std::min(ceil_div(most_tokens, kSplitGrain), kMaxSplits)};
  const std::int64_t splits = std::int64_t{step.size} * op.heads * a.splits;
  a.sums = context.scratch<float>(splits * kHeadWidth);
  a.weights = context.scratch<SplitWeight>(splits);
  context.stream.launch(attend_split, {{a.splits, op.cache.heads, step.size}, kThreads, sizeof(Shared)}, a);
  context.stream.launch(
      merge_splits,
      {{kHeadWidth / kMergeColumns, op.heads, step.size}, kMergeParts * kPartThreads, sizeof(MergedParts)},
      a);
}

}  // namespace varve::gpu::VARVE_TARGET::attention
