// The whole delta net for decode rows, in one kernel.
//
// Bound by latency. A block takes one value head through one sequence's run. Its state, history and weights
// are in registers before the inputs arrive; then come one trip to memory and two barriers, however long the
// run. A wave owns 16 value columns of the state, so the recurrence itself needs only shuffles. If the
// whole run is drafts, the state is also written before the inputs arrive.
#include "backends/gpu/kernels/delta_net/common.h"
#include "backends/gpu/kernels/matmul/input_groups.h"
#include "backends/gpu/wave/copy_queue.h"

namespace varve::gpu::VARVE_TARGET::delta_net {
namespace {

constexpr int kMaxRun = ops::kMaxDecodeRun;
constexpr int kThreads = kMaxRun * wave::kLanes;  // Each wave writes one row's output.

/// The block's inputs. Each is fetched by a quarter of the threads, two channels to a thread.
enum Part : std::uint8_t { kQuery, kKey, kValue, kOutputGate, kParts };
using Pair = Pack<float, 2>;
constexpr int kPartThreads = kThreads / kParts;
static_assert(2 * kPartThreads == kWidth);

struct Arguments {
  ops::DeltaNet op;
  const ops::Row* rows;
  InputGroup* rounded;  ///< A copy of the output, or null.
};

struct Shared {
  alignas(Quad) float inputs[kMaxRun][kParts][kWidth];  ///< Queries and keys are not normalised.
  alignas(Quad) float reads[kMaxRun][kWidth];
  float decay[kMaxRun];
  float strength[kMaxRun];
};
// The drafts that are committed pass through the same memory first.
static_assert(sizeof(float) * ops::DraftLog::size(kWidth) <= sizeof(Shared));

/// A thread's part of the state: 16 keys by 4 value columns. Adjacent lanes have adjacent columns, so that
/// they read and write together.
class StateShare {
 public:
  VARVE_DEVICE static int column() {
    return (wave::index() * kColumnLanes + wave::thread() % kColumnLanes) * 4;
  }

  VARVE_DEVICE void load(const float* state, bool is_fresh) {
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) {
      rows_[i] = is_fresh ? Quad{} : bits_as<Quad>(wave::load_once(state + key(i) * kWidth + column()));
    }
  }

  VARVE_DEVICE void store(float* state) const {
    VARVE_UNROLL
    for (int i = 0; i < kKeys; ++i) wave::store_once(state + key(i) * kWidth + column(), rows_[i]);
  }

  /// Works out a row's read, and returns the thread's columns of its update. The read of the new state is
  /// that of the old one plus (q . k) update, so that all sums over the keys, those of the norms too, are
  /// independent of each other.
  VARVE_DEVICE Quad recall(Shared& shared, int row, float epsilon) const {
    const auto& inputs = shared.inputs[row];
    Quad recalled{};
    Quad read{};
    float qq = 0;
    float kk = 0;
    float qk = 0;
    VARVE_UNROLL
    for (int quad = 0; quad < kKeys / 4; ++quad) {
      const Quad q = load_pack<4>(inputs[kQuery] + key(4 * quad));
      const Quad k = load_pack<4>(inputs[kKey] + key(4 * quad));
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        qq = fmaf(q[i], q[i], qq);
        kk = fmaf(k[i], k[i], kk);
        qk = fmaf(q[i], k[i], qk);
        VARVE_UNROLL
        for (int c = 0; c < 4; ++c) {
          recalled[c] = fmaf(k[i], rows_[4 * quad + i][c], recalled[c]);
          read[c] = fmaf(q[i], rows_[4 * quad + i][c], read[c]);
        }
      }
    }
    const float query_scale = wave::fast_rsqrt(sum_over_keys(qq) + epsilon) * kReadScale;
    const float key_scale = wave::fast_rsqrt(sum_over_keys(kk) + epsilon);
    qk = sum_over_keys(qk);

    const float decay = shared.decay[row];
    Quad updates;
    const Quad value = load_pack<4>(inputs[kValue] + column());
    VARVE_UNROLL
    for (int c = 0; c < 4; ++c) {
      const float error = fmaf(-decay * key_scale, sum_over_keys(recalled[c]), value[c]);
      const float update = updates[c] = shared.strength[row] * key_scale * error;
      read[c] = fmaf(qk, update, decay * sum_over_keys(read[c])) * query_scale;
    }
    if (key_lane() == 0) store_pack(shared.reads[row] + column(), read);
    return updates;
  }

  /// S = decay S + keys update^T
  VARVE_DEVICE void advance(const float* keys, const Quad& update, float decay) {
    VARVE_UNROLL
    for (int quad = 0; quad < kKeys / 4; ++quad) {
      const Quad k = load_pack<4>(keys + key(4 * quad));
      VARVE_UNROLL
      for (int i = 0; i < 16; ++i) {
        float& value = rows_[4 * quad + i / 4][i % 4];
        value = fmaf(k[i / 4], update[i % 4], decay * value);
      }
    }
  }

  /// Notes a draft's change.
  VARVE_DEVICE static void note(const ops::DraftLog& draft_log, int draft, const Shared& shared, int row,
                                const Quad& update) {
    if (key_lane() == 0) store_pack(draft_log.update(draft) + column(), update);
    if (wave::thread() < kWidth)
      draft_log.key(draft)[wave::thread()] = shared.inputs[row][kKey][wave::thread()];
    if (wave::thread() == 0) draft_log.decay(draft) = shared.decay[row];
  }

  /// Makes the first `drafts` of those changes again. The whole block calls it, and fetches them all at once.
  VARVE_DEVICE void commit(const ops::DraftLog& stored, int drafts) {
    const ops::DraftLog draft_log{wave::shared<float>(), kWidth};
    wave::copy_pieces(reinterpret_cast<std::uint8_t*>(draft_log.values),
                      reinterpret_cast<const std::uint8_t*>(stored.values),
                      static_cast<int>(sizeof(float) * (draft_log.key(drafts) - draft_log.values)),
                      wave::thread(), kThreads);
    wave::commit_copies();
    wave::await_copies();
    wave::sync_block();
    VARVE_UNROLL_BY(1)
    for (int draft = 0; draft < drafts; ++draft)
      advance(draft_log.key(draft), load_pack<4>(draft_log.update(draft) + column()), draft_log.decay(draft));
  }

 private:
  static constexpr int kKeyLanes = 8;
  static constexpr int kColumnLanes = wave::kLanes / kKeyLanes;
  static constexpr int kKeys = kWidth / kKeyLanes;
  static_assert(kThreads / kKeyLanes * 4 == kWidth);

  VARVE_DEVICE static int key_lane() { return wave::lane() / kColumnLanes; }

  VARVE_DEVICE static float sum_over_keys(float value) {
    VARVE_UNROLL
    for (int mask = wave::kLanes / 2; mask >= kColumnLanes; mask /= 2)
      value += wave::shuffle_xor(value, mask);
    return value;
  }

  /// Four adjacent keys at a time, which the lanes read from different banks.
  VARVE_DEVICE static int key(int i) { return (i / 4 * kKeyLanes + key_lane()) * 4 + i % 4; }

  Quad rows_[kKeys];
};

/// The convolution of a thread's two channels.
struct Channels {
  VARVE_DEVICE void load(const ops::DeltaNet& op, const ops::Row& first, int channel) {
    VARVE_UNROLL
    for (int c = 0; c < 2; ++c)
      conv_kernel[c] = load_pack<kConvKernel>(op.conv + (channel + c) * kConvKernel);
    VARVE_UNROLL
    for (int i = 0; i < kReach; ++i) {
      const int position = first.position - kReach + i;
      past[i] = position < 0 ? Pair{} : load_pack<2>(op.history.at(first.sequence, position) + channel);
    }
  }

  VARVE_DEVICE Pair advance(const Pair& input) {
    const Pair output{{convolve(conv_kernel[0], past[0][0], past[1][0], past[2][0], input[0]),
                       convolve(conv_kernel[1], past[0][1], past[1][1], past[2][1], input[1])}};
    past[0] = past[1];
    past[1] = past[2];
    past[2] = input;
    return output;
  }

  Pack<float, kConvKernel> conv_kernel[2];
  Pair past[kReach];
};

VARVE_LEAN_KERNEL(kThreads, 2, 256) void delta_net_decode(VARVE_ARGUMENT(Arguments) arguments) {
  const ops::DeltaNet& op = arguments.op;
  const int head = wave::block_x();
  const int first_row = wave::block_y();
  const ops::Row first = arguments.rows[first_row];
  if (first.run == 0) return wave::await_inputs();

  float* state = op.state_of(first.sequence, head);
  StateShare share;
  share.load(state, first.position == 0);

  const int part = wave::thread() / kPartThreads;
  const int offset = wave::thread() % kPartThreads * 2;
  const bool is_convolved = part != kOutputGate;
  const int own_head = part < kValue ? head % op.key_heads : head;
  const int channel = ((is_convolved ? part * op.key_heads : 0) + own_head) * kWidth + offset;
  const int stride = is_convolved ? op.channels() : op.value_heads * kWidth;
  const float* source = (is_convolved ? op.qkv : op.z) + std::int64_t{first_row} * stride + channel;
  Channels channels{};
  if (is_convolved) channels.load(op, first, channel);
  const float bias = op.alpha_bias[head];
  const float rate = op.decay_rate[head];
  const Quad norm_weight = load_pack<4>(op.norm_weight + 4 * wave::lane());

  wave::start_next();
  if (first.uncommitted > 0) {
    share.commit(op.draft_log_of(first.sequence, head), first.uncommitted);
    wave::sync_block();
  }
  // No other kernel of the step touches the state, so this need not wait.
  if (first.drafts == first.run) share.store(state);
  wave::await_inputs();
  Shared& shared = *wave::shared<Shared>();
  Pair inputs[kMaxRun];
  VARVE_UNROLL
  for (int row = 0; row < kMaxRun; ++row) {
    inputs[row] = row < first.run ? load_pack<2>(source + row * stride) : Pair{};
  }
  if (const int row = wave::thread() % kPartThreads; !is_convolved && row < first.run) {
    const int index = (first_row + row) * op.value_heads + head;
    const float beta = op.beta[index];
    shared.decay[row] = decay_of(op.alpha[index], bias, rate);
    shared.strength[row] = wave::sigmoid(beta);
  }
  VARVE_UNROLL
  for (int row = 0; row < kMaxRun; ++row) {
    if (row >= first.run) break;
    store_pack(shared.inputs[row][part] + offset, is_convolved ? channels.advance(inputs[row]) : inputs[row]);
    // Of the blocks that share a key head, the first keeps its history.
    if (is_convolved && own_head == head) {
      store_pack(op.history.at(first.sequence, first.position + row) + channel, inputs[row]);
    }
  }
  wave::sync_block();

  for (int row = 0; row < first.run; ++row) {
    const Quad update = share.recall(shared, row, op.epsilon);
    const int draft = row - (first.run - first.drafts);
    if (draft < 0 || row + 1 < first.run) share.advance(shared.inputs[row][kKey], update, shared.decay[row]);
    if (draft == -1) share.store(state);
    if (draft >= 0) StateShare::note(op.draft_log_of(first.sequence, head), draft, shared, row, update);
  }
  wave::sync_block();

  if (const int row = wave::index(); row < first.run) {
    const int column = 4 * wave::lane();
    const int at = ((first_row + row) * op.value_heads + head) * kWidth + column;
    const Quad output[] = {gated_output(op, load_pack<4>(shared.reads[row] + column), norm_weight,
                                        load_pack<4>(shared.inputs[row][kOutputGate] + column))};
    store_pack(op.output + at, output[0]);
    if (arguments.rounded != nullptr) store_rounded(arguments.rounded, at / 4, output);
  }
}

struct Commit {
  ops::CommitDrafts op;
  int drafts;
};

VARVE_KERNEL(kThreads, 2) void commit_drafts(Commit commit) {
  wave::await_inputs();
  float* state = commit.op.state_of(wave::block_x());
  StateShare share;
  share.load(state, false);
  share.commit(commit.op.draft_log_of(wave::block_x()), commit.drafts);
  share.store(state);
}

}  // namespace

void launch_commit(Context& context, int drafts, const ops::CommitDrafts& op) {
  context.stream.launch(commit_drafts, {{op.heads}, kThreads, sizeof(Shared)}, {op, drafts});
}

void launch_decode(Context& context, const ops::Step& step, const ops::DeltaNet& op) {
  Launch shape{{op.value_heads, step.is_one_run ? 1 : step.size}, kThreads, sizeof(Shared)};
  // From here on the projections leave no registers to this kernel. Its blocks would pair up on the first
  // multiprocessors that come free, and take twice as long.
  const Properties& gpu = context.stream.properties();
  if (step.is_one_run && step.size >= 4 && op.value_heads <= gpu.multiprocessors)
    shape.shared_bytes = gpu.exclusive_shared_bytes();
  context.stream.launch(delta_net_decode, shape,
                        {op, step.rows, rounded_copy_for(context, step, op.output, op.value_heads * kWidth)});
}

}  // namespace varve::gpu::VARVE_TARGET::delta_net
