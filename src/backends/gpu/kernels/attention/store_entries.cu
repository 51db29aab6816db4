// Puts a step's keys and values into the cache, and prepares its queries.
#include "backends/gpu/kernels/attention/attend.h"
#include "backends/gpu/kernels/attention/kv_entries.h"

namespace varve::gpu::VARVE_TARGET::attention {
namespace {

constexpr int kWaves = 4;

struct Arguments {
  ops::Attend op;
  const ops::Row* rows;
  float* queries;
};

/// The grid is [rows, heads]. Latency bounds a decode step, so each key, value and query has a wave of its
/// own.
VARVE_KERNEL(kWaves* kLanes, 1) void store_rows(VARVE_ARGUMENT(Arguments) a) {
  const ops::Attend& op = a.op;
  const int row = wave::block_x();
  const int index = wave::uniform(wave::block_y() * kWaves + wave::index());
  const int query = index - 2 * op.cache.heads;
  const bool is_value = query < 0 && index >= op.cache.heads;
  const int head = is_value ? index - op.cache.heads : index;
  const Head norm_weight = Head::load(query < 0 ? op.key_norm : op.query_norm);
  const Turn turn = load_turn(op.rotation, row);
  const int entry = query < 0 ? op.cache.entry(a.rows[row].sequence, a.rows[row].position, head) : kNoEntry;
  wave::await_inputs();
  if (query >= (a.queries != nullptr ? op.heads : 0)) return;

  const std::int64_t at = query < 0 ? (std::int64_t{row} * op.cache.heads + head) * kHeadDim
                                    : (std::int64_t{row} * op.heads + query) * kHeadDim;
  Head x = Head::load(query >= 0 ? op.query_gate + 2 * at : (is_value ? op.value : op.key) + at);
  if (!is_value) x = normalised_and_rotated(x, norm_weight, op.epsilon, turn);
  const ops::KvEntries entries = with_fixed_width(is_value ? op.cache.values : op.cache.keys);
  x = in_basis(entries, x);
  query < 0 ? encode(entries.encoding, x, entries.codes(entry), entries.scales(entry))
            : x.store(a.queries + at);
}

}  // namespace

void store_entries(Context& context, const ops::Step& step, const ops::Attend& op, float* queries) {
  const int heads = 2 * op.cache.heads + (queries != nullptr ? op.heads : 0);
  context.stream.launch(store_rows, {{step.size, ceil_div(heads, kWaves)}, kWaves * kLanes},
                        {op, step.rows, queries});
}

}  // namespace varve::gpu::VARVE_TARGET::attention
