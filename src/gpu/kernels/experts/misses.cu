// Kernels read the host's memory themselves, so a miss costs no call to the driver, and a layer with none
// never hears from the host.
#include "gpu/kernels/experts/misses.h"

#include <algorithm>

#include "gpu/kernels/products/input.h"
#include "gpu/wave/signals.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 256;
/// These keep the link full. More loads in flight would only make the hand-off queue behind them.
constexpr int kFetchBlocks = 48;
constexpr int kFetchBatch = 4;
constexpr int kMostCollectBlocks = 64;
constexpr int kMostCollectThreads = 1024;

struct Misses {
  ops::Offload::Generated layer;
  ops::Mailbox mailbox;
  int experts;
  int picks;
  int input_quads;
  const std::int32_t* ids;
  const float* input;
  ops::Dispatch* dispatch;
  std::int32_t* places;
  ops::Errand* errands;
};

/// The picks' ids follow it.
struct Shared {
  ops::Orders orders;
  std::int32_t places[ops::Routing::kMaxExperts];
};

/// One thread decides, from shared memory. All but the ids are there before the router ends.
VARVE_KERNEL(kThreads, 1) void dispatch_picks(Misses misses) {
  Shared& shared = *wave::shared<Shared>();
  auto* ids = reinterpret_cast<std::int32_t*>(&shared + 1);
  for (int expert = wave::thread(); expert < misses.experts; expert += kThreads)
    shared.places[expert] = misses.layer.places[misses.layer.layer * misses.experts + expert];
  if (wave::thread() < static_cast<int>(sizeof(ops::Orders) / 4)) {
    reinterpret_cast<std::int32_t*>(&shared.orders)[wave::thread()] =
        reinterpret_cast<const std::int32_t*>(misses.layer.orders)[wave::thread()];
  }
  wave::await_inputs();
  for (int pick = wave::thread(); pick < misses.picks; pick += kThreads) ids[pick] = misses.ids[pick];
  wave::sync_block();
  if (wave::thread() > 0) return;
  ops::dispatch(misses.layer, shared.orders, misses.experts, shared.places, ids, misses.picks,
                *misses.dispatch, misses.places, misses.errands);
}

VARVE_DEVICE void post_errands(const Misses& misses) {
  ops::Mailbox::Signals& signals = *misses.mailbox.signals;
  if (const int count = misses.dispatch->errand_count; count > 0 && *misses.layer.released == 0) {
    VARVE_UNROLL_BY(4)
    for (int quad = wave::thread(); quad < misses.input_quads; quad += kThreads)
      store_pack(misses.mailbox.inputs + 4 * quad, load_pack<4>(misses.input + 4 * quad));
    for (int i = wave::thread(); i < count; i += kThreads) misses.mailbox.errands[i] = misses.errands[i];
    if (wave::thread() == 0) signals.count = count;
    wave::sync_block();
    if (wave::thread() == 0) wave::signal_host(&signals.asked, misses.layer.layer + 1);
  }
  if (misses.layer.is_last && wave::thread() == 0) wave::signal_host(&signals.ended, 1);
}

/// The first block tells the CPU of its share, while the others copy the link's.
VARVE_KERNEL(kThreads, 1) void fetch_records(Misses misses) {
  wave::await_inputs();
  if (wave::block_x() == 0) return post_errands(misses);

  constexpr int kStride = kFetchBlocks * kThreads;
  const int pieces = misses.layer.record_bytes / wave::kCopyBytes;
  for (int i = 0; i < misses.dispatch->fetch_count; ++i) {
    const ops::Dispatch::Fetch fetch = misses.dispatch->fetches[i];
    const auto* from =
        reinterpret_cast<const wave::Piece*>(misses.layer.records) + std::int64_t{fetch.expert} * pieces;
    auto* to =
        reinterpret_cast<wave::Piece*>(misses.layer.pool + std::int64_t{fetch.place} * ops::kPlaceBytes);
    for (int first = (wave::block_x() - 1) * kThreads + wave::thread(); first < pieces;
         first += kFetchBatch * kStride) {
      wave::Piece held[kFetchBatch] = {};
      VARVE_UNROLL
      for (int j = 0; j < kFetchBatch; ++j) {
        if (first + j * kStride < pieces) held[j] = from[first + j * kStride];
      }
      VARVE_UNROLL
      for (int j = 0; j < kFetchBatch; ++j) {
        if (first + j * kStride < pieces) to[first + j * kStride] = held[j];
      }
    }
  }
}

struct Collection {
  Errands errands;
  ops::Mailbox mailbox;
  const std::int32_t* order;
  float* routed;
  int width;
  std::int32_t* released;
};

VARVE_KERNEL(kMostCollectThreads, 1) void collect_outputs(Collection collection) {
  const auto& [errands, mailbox, order, routed, width, released] = collection;
  wave::await_inputs();
  const int count = *errands.count;
  if (wave::block_x() >= count) return;
  if (wave::thread() == 0 &&
      wave::await_host(&mailbox.signals->answered, errands.ticket) == ops::Mailbox::kReleased) {
    *released = 1;
  }
  wave::sync_block();
  for (std::int64_t i = wave::block_x(); i < count; i += wave::blocks_x()) {
    const int pick = errands.list[i].pick;
    float* to = routed + std::int64_t{order != nullptr ? order[pick] : pick} * width;
    for (int column = 4 * wave::thread(); column < width; column += 4 * wave::threads())
      store_pack(to + column, load_pack<4>(mailbox.outputs + i * width + column));
  }
}

}  // namespace

Served serve_misses(Context& context, int rows, const ops::Experts& op) {
  const int picks = rows * op.routing.used;
  const Misses misses{.layer = op.offload->generated,
                      .mailbox = op.offload->mailbox,
                      .experts = op.routed.gate.count,
                      .picks = picks,
                      .input_quads = rows * op.routed.gate.columns / 4,
                      .ids = op.routing.ids,
                      .input = op.input,
                      .dispatch = context.scratch<ops::Dispatch>(1),
                      .places = context.scratch<std::int32_t>(picks),
                      .errands = context.scratch<ops::Errand>(picks)};
  const auto shared_bytes = static_cast<int>(sizeof(Shared) + picks * sizeof(std::int32_t));
  context.stream.launch(dispatch_picks, {{1}, kThreads, shared_bytes}, misses);
  context.stream.launch(fetch_records, {{1 + kFetchBlocks}, kThreads}, misses);
  return {
      misses.places,
      {&misses.dispatch->errand_count, misses.errands, static_cast<std::uint32_t>(misses.layer.layer + 1)}};
}

void collect_errands(Context& context, int rows, const ops::Experts& op, const Errands& errands,
                     const std::int32_t* order, float* routed) {
  // With a thread for each four values, an output takes one trip over the link.
  const int width = op.routed.down.rows;
  const int threads = std::min(round_up(width / 4, wave::kLanes), kMostCollectThreads);
  context.stream.launch(collect_outputs, {{std::min(rows * op.routing.used, kMostCollectBlocks)}, threads},
                        {errands, op.offload->mailbox, order, routed, width, op.offload->generated.released});
}

}  // namespace varve::gpu::VARVE_TARGET
