// Attention for a chunk of a prompt, on tile products. A wave owns 16 queries, each one head of one row, and
// keeps them and their sums in registers.
//
// Early rows share tiles: the waves of a block walk the whole context together, and a sparse row masks what
// it did not select. That is bound by reading the tiles from shared memory, and its cost grows with the
// position. Late sparse rows gather instead: one wave takes a row's group of heads and reads only that row's
// tokens, bound by the L2 cache and memory at any position.
#include "gpu/kernels/attention/attend.h"
#include "gpu/kernels/attention/flash.h"

namespace varve::gpu::VARVE_TARGET::attention {
namespace {

constexpr int kSmallThreads = 128;
/// Gathering a token takes about as long as this many queries take to read it from a shared tile.
constexpr int kGatherCost = 64;
/// Keeps a row's mask within shared memory.
constexpr int kMaxMaskedTokens = 1 << 18;
constexpr int kWordBits = 32;

struct Arguments {
  ops::Attend op;
  ops::Row first;
  int dense_rows = 0;              ///< The chunk's first rows, which read every token.
  int sharing_rows = 0;            ///< Those and the masked rows after them. The rest gather.
  std::uint32_t* masks = nullptr;  ///< [sharing_rows - dense_rows, mask_words]: a bit for each token
  int mask_words = 0;

  [[nodiscard]] VARVE_PORTABLE int group() const { return op.heads / op.cache.heads; }
  [[nodiscard]] VARVE_DEVICE std::uint32_t* mask_of(int row) const {
    return masks + std::int64_t{row - dense_rows} * mask_words;
  }
};

/// A block for each row, and a wave for each head.
VARVE_KERNEL(kSmallThreads, 1) void store_cells(VARVE_ARGUMENT(Arguments) a) {
  const Head gain = Head::load(a.op.key_gain);
  wave::await_inputs();
  const int row = wave::block_x();
  for (int head = wave::index(); head < a.op.cache.heads; head += wave::threads() / kLanes) {
    const int cell = cell_of(a.op.cache, a.first.sequence, a.first.position + row, head);
    const NewCell fresh = new_cell(a.op, gain, row, head);
    store_cell(a.op.cache, cell, fresh.key, fresh.value);
  }
}

/// A block for each masked row.
VARVE_KERNEL(kSmallThreads, 1) void build_masks(VARVE_ARGUMENT(Arguments) a) {
  int* words = wave::shared<int>();
  for (int i = wave::thread(); i < a.mask_words; i += kSmallThreads) words[i] = 0;
  wave::sync_block();
  wave::await_inputs();
  const ops::Selection selection = selection_of(a.op);
  const int row = a.dense_rows + wave::block_x();
  const int position = a.first.position + row;
  const int count = selection.token_count(position);
  for (int index = wave::thread() * kBlockTokens; index < count; index += kSmallThreads * kBlockTokens) {
    const int token = selection.token_at(row, position, index);
    // No two blocks share a bit, so adding sets them.
    wave::atomic_add(&words[token / kWordBits],
                     static_cast<int>(first_bits(kBlockTokens) << token % kWordBits));
  }
  wave::sync_block();
  for (int i = wave::thread(); i < a.mask_words; i += kSmallThreads) a.mask_of(row)[i] = words[i];
}

/// A wave's queries, among those of one cache head numbered row by row. Lines from `end` on repeat the last
/// query.
struct QueryLines {
  int cache_head = 0;
  int group = 0;
  int first = 0;
  int end = 0;

  [[nodiscard]] VARVE_DEVICE bool exists(int line) const { return first + line < end; }
  [[nodiscard]] VARVE_DEVICE int query(int line) const { return std::min(first + line, end - 1); }
  [[nodiscard]] VARVE_DEVICE int row(int line) const { return query(line) / group; }
  /// Its index in an array of [rows, heads].
  [[nodiscard]] VARVE_DEVICE int head_index(int line, int heads) const {
    return row(line) * heads + cache_head * group + query(line) % group;
  }
};

/// A wave's room for changing layouts, before and after the block streams tokens through the same memory.
union alignas(wave::kCopyBytes) Staging {
  static constexpr int kColumns = 4 * kLanes;

  Half queries[kTile][kLineStride];
  float outputs[kTile][kColumns + 4];
};

VARVE_DEVICE Queries load_queries(const ops::Attend& op, const QueryLines& lines) {
  constexpr int kInFlight = 8;
  Staging& staging = wave::shared<Staging>()[wave::index()];
  const Head gain = Head::load(op.query_gain);
  const int lane_row = lines.row(wave::lane());
  const int lane_head = lines.head_index(wave::lane(), op.heads);
  for (int first = 0; first < kTile; first += kInFlight) {
    Head raw[kInFlight];
    Turn turns[kInFlight];
    VARVE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      raw[i] = Head::load(op.query_gate + std::int64_t{wave::shuffle(lane_head, first + i)} * 2 * kHeadWidth);
      turns[i] = load_turn(op.rotation, wave::shuffle(lane_row, first + i));
    }
    VARVE_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      normalised_and_rotated(raw[i], gain, op.epsilon, turns[i]).store(staging.queries[first + i]);
    }
  }
  wave::sync_wave();
  const Queries queries(staging.queries);
  wave::sync_block();
  return queries;
}

VARVE_DEVICE void write_outputs(const ops::Attend& op, const QueryLines& lines,
                                const RunningSoftmax<kHeadTiles>& softmax) {
  Staging& staging = wave::shared<Staging>()[wave::index()];
  const int lane_head = lines.head_index(wave::lane(), op.heads);
  float scale[Sums::kRowsPerLane];
  VARVE_UNROLL
  for (int slot = 0; slot < Sums::kRowsPerLane; ++slot)
    scale[slot] = wave::fast_reciprocal(softmax.total(slot));

  VARVE_UNROLL
  for (int first = 0; first < kHeadWidth; first += Staging::kColumns) {
    wave::sync_block();
    VARVE_UNROLL
    for (int column = 0; column < Staging::kColumns; column += kTile) {
      VARVE_UNROLL
      for (int i = 0; i < Sums::kCount; ++i) {
        staging.outputs[Sums::row(i)][column + Sums::column(i)] =
            softmax.sums[(first + column) / kTile].value[i] * scale[Sums::slot(i)];
      }
    }
    wave::sync_wave();

    const int column = first + 4 * wave::lane();
    Pack<float, 4> gates[kTile];
    VARVE_UNROLL
    for (int line = 0; line < kTile; ++line) {
      const std::int64_t head = wave::shuffle(lane_head, line);
      gates[line] = load_pack<4>(op.query_gate + (2 * head + 1) * kHeadWidth + column);
    }
    VARVE_UNROLL
    for (int line = 0; line < kTile; ++line) {
      const std::int64_t head = wave::shuffle(lane_head, line);
      Pack<float, 4> output = load_pack<4>(&staging.outputs[line][column - first]);
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) output[i] *= wave::sigmoid(gates[line][i]);
      if (lines.exists(line)) store_pack(op.output + head * kHeadWidth + column, output);
    }
  }
}

template <int kWaves, int kTokens, int kStages>
VARVE_KERNEL(kWaves* kLanes, 1)
void attend_sharing(VARVE_ARGUMENT(Arguments) a) {
  wave::await_inputs();
  const ops::Attend& op = a.op;
  // The last rows have the most to do, so they start first.
  const int block = wave::blocks_x() - 1 - wave::block_x();
  const int first_query = block / op.cache.heads * kWaves * kTile;
  const QueryLines all{block % op.cache.heads, a.group(), first_query, a.sharing_rows * a.group()};
  const QueryLines lines{all.cache_head, all.group, all.first + wave::index() * kTile, all.end};
  const Queries queries = load_queries(op, lines);

  int rows[Sums::kRowsPerLane];
  VARVE_UNROLL
  for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) rows[slot] = lines.row(Sums::row_of_slot(slot));
  const TokenList list{.sequence = a.first.sequence,
                       .cache_head = all.cache_head,
                       .end = a.first.position + all.row(kWaves * kTile - 1) + 1};
  TokenStream<kWaves, kTokens, kStages> stream(op.cache, list, wave::shared<TokenTile<kTokens>>());
  RunningSoftmax<kHeadTiles> softmax;
  for (int token = 0; token < list.end; token += kTokens) {
    // The masks are asked for ahead of the barrier, and not needed until the scores are there.
    Visible visible;
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      visible[slot] = rows[slot] < a.dense_rows ? ~0U : a.mask_of(rows[slot])[token / kWordBits];
    }
    const TokenTile<kTokens>& tile = stream.next();
    VARVE_UNROLL
    for (int slot = 0; slot < Sums::kRowsPerLane; ++slot) {
      visible[slot] =
          visible[slot] >> token % kWordBits & first_bits(a.first.position + rows[slot] + 1 - token);
    }
    softmax.add(queries, tile, visible);
  }
  write_outputs(op, lines, softmax);
}

constexpr int kGatherStages = 2;

/// Neighbouring blocks take neighbouring rows of one cache head, which select many of the same tokens.
VARVE_KERNEL(kLanes, 1) void attend_gathering(VARVE_ARGUMENT(Arguments) a) {
  wave::await_inputs();
  const ops::Attend& op = a.op;
  const int row = a.sharing_rows + wave::block_x();
  const QueryLines lines{wave::block_y(), a.group(), row * a.group(), (row + 1) * a.group()};
  const Queries queries = load_queries(op, lines);

  TokenList list{selection_of(op), row, a.first.sequence, a.first.position + row, lines.cache_head};
  list.end = list.selection.token_count(list.position);
  TokenStream<1, kTile, kGatherStages> stream(op.cache, list, wave::shared<TokenTile<kTile>>());
  RunningSoftmax<kHeadTiles> softmax;
  for (int index = 0; index < list.end; index += kTile) {
    softmax.add(queries, stream.next(), first_tokens(list.end - index));
  }
  write_outputs(op, lines, softmax);
}

/// Says whether the card has the shared memory for it.
template <int kWaves, int kTokens, int kStages>
bool launch_sharing(Stream& stream, const Arguments& a) {
  constexpr int kSharedBytes = kStages * sizeof(TokenTile<kTokens>);
  static_assert(kWaves * sizeof(Staging) <= kSharedBytes);
  if (kSharedBytes > stream.properties().shared_bytes) return false;
  const int blocks = ceil_div(a.sharing_rows * a.group(), kWaves * kTile) * a.op.cache.heads;
  stream.launch(attend_sharing<kWaves, kTokens, kStages>, {{blocks}, kWaves * kLanes, kSharedBytes}, a);
  return true;
}

}  // namespace

void attend_prompt(Context& context, const ops::Step& step, const ops::Attend& op) {
  Stream& stream = context.stream;
  Arguments a{op, step.first, step.size, step.size};
  if (op.selection.blocks != nullptr) {
    const auto rows_before = [&](int position) {
      return std::clamp(position - step.first.position, 0, step.size);
    };
    const int budget_tokens = op.selection.budget * kBlockTokens;
    a.dense_rows = rows_before(budget_tokens + kBlockTokens - 1);
    a.sharing_rows = std::max(
        a.dense_rows, rows_before(std::min(budget_tokens * kGatherCost / a.group(), kMaxMaskedTokens)));
  }

  stream.launch(store_cells, {{step.size}, std::min(op.cache.heads * kLanes, kSmallThreads)}, a);
  if (const int masked_rows = a.sharing_rows - a.dense_rows; masked_rows > 0) {
    a.mask_words = ceil_div(step.first.position + a.sharing_rows, kWordBits);
    a.masks = context.scratch<std::uint32_t>(std::int64_t{masked_rows} * a.mask_words);
    stream.launch(build_masks, {{masked_rows}, kSmallThreads, a.mask_words * static_cast<int>(sizeof(int))},
                  a);
  }
  if (a.sharing_rows > 0 && !launch_sharing<8, 32, 2>(stream, a)) launch_sharing<4, 16, 3>(stream, a);
  if (a.sharing_rows < step.size) {
    const Grid blocks{step.size - a.sharing_rows, op.cache.heads};
    stream.launch(attend_gathering, {blocks, kLanes, kGatherStages * sizeof(TokenTile<kTile>)}, a);
  }
}

}  // namespace varve::gpu::VARVE_TARGET::attention
