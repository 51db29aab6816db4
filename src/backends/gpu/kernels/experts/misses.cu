// Serves the expert cache's misses in a decode step. PCIe bounds it.
//
// Kernels read the host's memory themselves, so a miss costs no call to the driver, and a layer without
// misses never waits for the host.
//
// A multiprocessor's other loads queue behind those from the host, which can make a product of several rows
// four times slower. So the few blocks that copy beside other kernels ask for a large first-level cache. On
// NVIDIA GPUs, that keeps the other kernels off their multiprocessors, and lets more loads be in flight.
#include "backends/gpu/kernels/experts/misses.h"

#include <algorithm>

#include "backends/gpu/kernels/matmul/input.h"
#include "backends/gpu/wave/signals.h"
#include "ops/offload/dispatch.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 256;
constexpr int kCopyThreads = 1024;
/// This many blocks keep PCIe full. More loads in flight would only delay the signals to and from the CPU.
constexpr int kFetchBlocks = 12;
constexpr int kFetchBatch = 4;
/// This many blocks move prefetched blobs from their buffer to their slots.
constexpr int kMoveBlocks = 22;
/// The wave that chooses the prefetches is not the second, which gfx906 runs as one with the first.
constexpr int kPrefetchWave = 2;
constexpr int kMostCollectBlocks = 64;
constexpr int kMostCollectThreads = 1024;

/// The next layer's fetches wait for the loads that these blocks have in flight, so they are few.
int prefetch_blocks(const Context& context) {
  return std::clamp(context.stream.properties().multiprocessors / 16, 1, 4);
}

struct Misses {
  int fetch_blocks;
  int prefetch_blocks;
  ops::Offload::Decode layer;
  ops::CpuExpertQueue cpu_queue;
  int experts;
  int picks;
  int used;
  int input_quads;
  const std::int32_t* ids;
  const std::int32_t* next_ids;
  const float* input;
  ops::Dispatch* dispatch;
  std::int32_t* cached;
  std::int32_t* fetched;
  ops::CpuExpertTask* tasks;
};

/// In shared memory, four arrays follow it: the picks' ids, the next layer's predicted ids, their offsets,
/// and the missed picks.
struct Shared {
  ops::MissPolicy policy;
  ops::Prefetches arrived;
  ops::Prefetches next;
  int wave_totals[kThreads / wave::kLanes];
  std::int32_t offsets[ops::Routing::kMaxExperts];
};

/// One wave stops the layer's prefetches, and lists those that have arrived whole.
VARVE_DEVICE void stop_prefetches(const Misses& misses, ops::Prefetches& arrived) {
  ops::Prefetches& prefetches = *misses.layer.prefetches;
  const int prefetch = wave::lane() % ops::kMaxPrefetches;
  arrived.experts[prefetch] = prefetches.experts[prefetch];
  const bool is_whole =
      wave::peek(&prefetches.copied[prefetch]) == misses.prefetch_blocks * kCopyThreads / wave::kLanes;
  const std::uint32_t whole = wave::ballot(is_whole && wave::lane() == prefetch);
  arrived.count = wave::count_bits(whole & ~(whole + 1));
  prefetches.is_too_late = 1;
}

/// The whole block looks the picks up, and lists those that miss. Returns their count.
VARVE_DEVICE int find_misses(const Misses& misses, const ops::LayerPicks& picks, Shared& shared,
                             std::int16_t* missed) {
  int count = 0;
  for (int first = 0; first < picks.count; first += kThreads) {
    const int pick = first + wave::thread();
    const std::int32_t offset = pick < picks.count ? ops::look_up(misses.layer, picks, pick) : 0;
    if (pick < picks.count) {
      misses.fetched[pick] = ops::kAbsent;
      misses.cached[pick] = offset;
    }
    const int place = count + wave::block_sum_before(offset == ops::kAbsent ? 1 : 0, shared.wave_totals);
    if (offset == ops::kAbsent) missed[place] = static_cast<std::int16_t>(pick);
    for (const int total : shared.wave_totals) count += total;
    wave::sync_block();
  }
  return count;
}

/// One thread dispatches the misses from shared memory, and another chooses the next layer's prefetches.
/// Everything but the ids is loaded before the router ends.
VARVE_KERNEL(kThreads, 1) void dispatch_picks(Misses misses) {
  const ops::Offload::Decode& layer = misses.layer;
  Shared& shared = *wave::shared<Shared>();
  auto* ids = reinterpret_cast<std::int32_t*>(&shared + 1);
  std::int32_t* next_ids = ids + misses.picks;
  std::int32_t* next_offsets = next_ids + misses.picks;
  auto* missed = reinterpret_cast<std::int16_t*>(next_offsets + misses.picks);
  for (int expert = wave::thread(); expert < misses.experts; expert += kThreads)
    shared.offsets[expert] = layer.offsets[layer.layer * misses.experts + expert];
  if (wave::thread() < static_cast<int>(sizeof(ops::MissPolicy) / 4)) {
    reinterpret_cast<std::int32_t*>(&shared.policy)[wave::thread()] =
        reinterpret_cast<const std::int32_t*>(layer.policy)[wave::thread()];
  }
  wave::await_inputs();
  if (wave::index() == 0) {
    for (int pick = wave::lane(); pick < misses.picks; pick += wave::kLanes) ids[pick] = misses.ids[pick];
  } else if (wave::index() == kPrefetchWave && misses.next_ids != nullptr) {
    for (int pick = wave::lane(); pick < misses.picks; pick += wave::kLanes) {
      next_ids[pick] = misses.next_ids[pick];
      next_offsets[pick] = layer.offsets[(layer.layer + 1) * misses.experts + next_ids[pick]];
    }
  } else if (wave::index() == kPrefetchWave + 1) {
    stop_prefetches(misses, shared.arrived);
  }
  wave::sync_block();
  const ops::LayerPicks picks{misses.experts, shared.offsets, ids, misses.picks};
  const int missed_count = find_misses(misses, picks, shared, missed);
  if (wave::thread() == 0) {
    ops::dispatch(layer, shared.policy, shared.arrived, picks, missed, missed_count, *misses.dispatch,
                  misses.fetched, misses.tasks);
  } else if (wave::thread() == kPrefetchWave * wave::kLanes && misses.next_ids != nullptr) {
    shared.next = {};
    ops::choose_prefetches(next_ids, next_offsets, misses.picks / misses.used, misses.used, shared.next);
    layer.prefetches[1] = shared.next;
  }
}

VARVE_DEVICE void submit_tasks(const Misses& misses) {
  ops::CpuExpertQueue::Signals& signals = *misses.cpu_queue.signals;
  if (const int count = misses.dispatch->task_count; count > 0 && *misses.layer.aborted == 0) {
    VARVE_UNROLL_BY(4)
    for (int quad = wave::thread(); quad < misses.input_quads; quad += kCopyThreads)
      store_pack(misses.cpu_queue.inputs + 4 * quad, load_pack<4>(misses.input + 4 * quad));
    for (int i = wave::thread(); i < count; i += kCopyThreads) misses.cpu_queue.tasks[i] = misses.tasks[i];
    if (wave::thread() == 0) signals.task_count = count;
    wave::sync_block();
    if (wave::thread() == 0) wave::signal_host(&signals.submitted, misses.layer.layer + 1);
  }
  if (misses.layer.is_last && wave::thread() == 0) wave::signal_host(&signals.closed, 1);
}

/// Copies the part of a blob that falls to one of `blocks` blocks. Returns false if `stop` was set meanwhile.
VARVE_DEVICE bool copy_blob(std::uint8_t* target, const std::uint8_t* source, int bytes, int block,
                            int blocks, const std::int32_t* stop = nullptr) {
  auto* to = reinterpret_cast<wave::Piece*>(target);
  const auto* from = reinterpret_cast<const wave::Piece*>(source);
  const int pieces = bytes / wave::kCopyBytes;
  const int stride = blocks * kCopyThreads;
  bool is_stopped = false;
  for (int first = block * kCopyThreads + wave::thread(); first < pieces; first += kFetchBatch * stride) {
    if (is_stopped) return false;
    is_stopped = stop != nullptr && wave::peek(stop) != 0;
    wave::Piece held[kFetchBatch] = {};
    VARVE_UNROLL
    for (int j = 0; j < kFetchBatch; ++j) {
      if (first + j * stride < pieces) held[j] = from[first + j * stride];
    }
    VARVE_UNROLL
    for (int j = 0; j < kFetchBatch; ++j) {
      if (first + j * stride < pieces) to[first + j * stride] = held[j];
    }
  }
  return !is_stopped;
}

/// Copies an expert from the host, after its padding. That comes from other experts, since the L2 cache would
/// keep the same one.
VARVE_DEVICE bool fetch_blob(std::uint8_t* target, const std::uint8_t* blobs, int expert, int bytes,
                             float padding, int block, int blocks, const std::int32_t* stop = nullptr) {
  int other = expert;
  for (auto left = static_cast<int>(padding * static_cast<float>(bytes)); left > 0; left -= bytes) {
    other = other > 0 ? other - 1 : 1;
    if (!copy_blob(target, blobs + std::int64_t{other} * bytes, std::min(left, bytes), block, blocks, stop))
      return false;
  }
  return copy_blob(target, blobs + std::int64_t{expert} * bytes, bytes, block, blocks, stop);
}

VARVE_DEVICE std::uint8_t* at_offset(const ops::Offload::Decode& layer, std::int32_t offset) {
  return layer.pool + std::int64_t{offset} * ops::kOffsetBytes;
}

/// Block 0 submits the CPU's tasks. The next few copy blobs over PCIe, and the rest move the prefetched
/// blobs.
VARVE_DEVICE void fetch_all(const Misses& misses) {
  wave::await_inputs();
  if (wave::block_x() == 0) return submit_tasks(misses);

  const ops::Offload::Decode& layer = misses.layer;
  const bool moves = wave::block_x() > misses.fetch_blocks;
  for (int i = 0; i < misses.dispatch->fetch_count; ++i) {
    const ops::Dispatch::Fetch fetch = misses.dispatch->fetches[i];
    if (moves != (fetch.prefetch != ops::kAbsent)) continue;
    std::uint8_t* target = at_offset(layer, fetch.offset);
    if (moves) {
      copy_blob(target,
                at_offset(layer, layer.prefetch_buffer) + std::int64_t{fetch.prefetch} * layer.blob_bytes,
                layer.blob_bytes, wave::block_x() - 1 - misses.fetch_blocks, kMoveBlocks);
    } else {
      fetch_blob(target, layer.blobs, fetch.expert, layer.blob_bytes, layer.padding, wave::block_x() - 1,
                 misses.fetch_blocks);
    }
  }
}

// These are two kernels, because a kernel has the same size of cache in all of its launches.
VARVE_KERNEL(kCopyThreads, 1) void fetch_blobs(Misses misses) { fetch_all(misses); }
VARVE_KERNEL(kCopyThreads, 1) void fetch_blobs_beside(Misses misses) { fetch_all(misses); }

/// This kernel runs on a side stream, and nothing waits for a blob that is not whole in time.
VARVE_KERNEL(kCopyThreads, 1) void prefetch_blobs(ops::Offload::Decode layer) {
  wave::await_inputs();
  ops::Prefetches& prefetches = layer.prefetches[1];
  const std::int64_t bytes = layer.next_blob_bytes;
  for (int prefetch = 0; prefetch < prefetches.count; ++prefetch) {
    const bool is_whole =
        fetch_blob(at_offset(layer, layer.prefetch_buffer) + prefetch * bytes, layer.next_blobs,
                   prefetches.experts[prefetch], layer.next_blob_bytes, layer.padding, wave::block_x(),
                   wave::blocks_x(), &prefetches.is_too_late);
    if (wave::ballot(!is_whole) != 0) return;
    wave::count_wave(&prefetches.copied[prefetch]);
  }
}

struct Collection {
  CpuTasks tasks;
  ops::CpuExpertQueue cpu_queue;
  const std::int32_t* order;
  float* routed;
  int width;
  std::int32_t* aborted;
};

VARVE_KERNEL(kMostCollectThreads, 1) void collect_outputs(Collection collection) {
  const auto& [tasks, cpu_queue, order, routed, width, aborted] = collection;
  wave::await_inputs();
  const int count = wave::read_host(tasks.count);
  if (wave::block_x() >= count) return;
  // In prefill the tasks are done by now, but the wait is also what lets the block see their outputs.
  if (wave::thread() == 0 &&
      wave::await_host(&cpu_queue.signals->completed, tasks.ticket) == ops::CpuExpertQueue::kAborted &&
      aborted != nullptr) {
    *aborted = 1;
  }
  wave::sync_block();
  for (std::int64_t i = wave::block_x(); i < count; i += wave::blocks_x()) {
    const int pick = tasks.list[i].pick;
    float* to = routed + std::int64_t{order != nullptr ? order[pick] : pick} * width;
    for (int column = 4 * wave::thread(); column < width; column += 4 * wave::threads())
      store_pack(to + column, load_pack<4>(cpu_queue.outputs + i * width + column));
  }
}

}  // namespace

Served serve_misses(Context& context, int rows, const ops::Experts& op) {
  const int picks = rows * op.routing.used;
  const bool overlaps = op.offload->decode.overlaps;
  auto* offsets = context.scratch<std::int32_t>(2 * picks);
  const Misses misses{.fetch_blocks = overlaps ? 2 * prefetch_blocks(context) : kFetchBlocks,
                      .prefetch_blocks = prefetch_blocks(context),
                      .layer = op.offload->decode,
                      .cpu_queue = op.offload->cpu_queue,
                      .experts = op.routed.gate.count,
                      .picks = picks,
                      .used = op.routing.used,
                      .input_quads = rows * op.routed.gate.columns / 4,
                      .ids = op.routing.ids,
                      .next_ids = op.next_ids,
                      .input = op.input,
                      .dispatch = context.scratch<ops::Dispatch>(1),
                      .cached = offsets,
                      .fetched = overlaps ? offsets + picks : offsets,
                      .tasks = context.scratch<ops::CpuExpertTask>(picks)};
  const auto shared_bytes =
      static_cast<int>(sizeof(Shared) + picks * (3 * sizeof(std::int32_t) + sizeof(std::int16_t)));
  context.stream.launch(dispatch_picks, {{1}, kThreads, shared_bytes}, misses);
  if (overlaps) {
    context.reserved_multiprocessors = misses.fetch_blocks;
    context.stream.fork();
  }
  context.stream.launch(
      overlaps ? fetch_blobs_beside : fetch_blobs,
      {.blocks = {1 + misses.fetch_blocks + kMoveBlocks}, .threads = kCopyThreads, .wants_cache = overlaps},
      misses);
  return {misses.cached,
          misses.fetched,
          {&misses.dispatch->task_count, misses.tasks, static_cast<std::uint32_t>(misses.layer.layer + 1)}};
}

void multiply_and_prefetch(Context& context, const ops::Experts& op, FunctionRef<void()> multiply) {
  const ops::Offload::Decode& layer = op.offload->decode;
  const bool prefetches = op.next_ids != nullptr;
  context.reserved_multiprocessors = prefetches ? prefetch_blocks(context) : 0;
  if (prefetches) context.stream.fork();
  multiply();
  if (prefetches) {
    context.stream.launch(prefetch_blobs,
                          {.blocks = {prefetch_blocks(context)},
                           .threads = kCopyThreads,
                           .wants_cache = true,
                           .is_aside = true},
                          layer);
  }
  if (layer.is_last) context.stream.join();
}

void collect_cpu_outputs(Context& context, int rows, const ops::Experts& op, const CpuTasks& tasks,
                         const std::int32_t* order, float* routed) {
  // With a thread for each four values, an output takes one round trip over PCIe.
  const int width = op.routed.down.rows;
  const int threads = std::min(round_up(width / 4, wave::kLanes), kMostCollectThreads);
  context.stream.launch(collect_outputs, {{std::min(rows * op.routing.used, kMostCollectBlocks)}, threads},
                        {tasks, op.offload->cpu_queue, order, routed, width, op.offload->decode.aborted});
}

}  // namespace varve::gpu::VARVE_TARGET
