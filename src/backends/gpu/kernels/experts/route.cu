// Picks each row's experts. Bound by latency: a block takes a row, and a thread holds one logit as an integer
// that sorts as the floats do. The waves' best give a bar that few others pass, and those few count who beats
// them.
#include <algorithm>

#include "backends/gpu/kernels/ops.h"
#include "backends/gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr std::uint32_t kSignBit = 0x80000000;
constexpr std::uint32_t kNone = 0;

/// NaN ranks with minus infinity, which is still above kNone; and the two zeros tie.
VARVE_DEVICE std::uint32_t rank_of(float logit) {
  const auto bits = bits_as<std::uint32_t>(fmaxf(logit, -INFINITY) + 0.0F);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

VARVE_DEVICE float logit_of(std::uint32_t rank) {
  return bits_as<float>((rank & kSignBit) != 0 ? rank ^ kSignBit : ~rank);
}

/// A rank, and below it the complement of the id: the larger key wins.
using Key = std::uint64_t;

constexpr int kMostWaves = ops::Routing::kMaxExperts / wave::kLanes;

struct Shared {
  alignas(wave::kCopyBytes) std::uint32_t tops[kMostWaves];
  int count;
  Key best[ops::Routing::kMaxUsed];
  Key candidates[ops::Routing::kMaxExperts];
};

/// Returns a rank that at least `used` logits reach: the lowest of the best so many waves' tops.
VARVE_DEVICE std::uint32_t find_bar(const Shared& shared, int used) {
  const std::uint32_t own = shared.tops[wave::lane()];
  int better = 0;
  VARVE_UNROLL_BY(4)
  for (int first = 0; first * wave::kLanes < wave::threads(); first += 4) {
    const auto others = load_pack<4>(shared.tops + first);
    VARVE_UNROLL
    for (const std::uint32_t other : others.value) better += other > own ? 1 : 0;
  }
  return std::max(~wave::max_unsigned(better < used ? ~own : 0), kNone + 1);
}

VARVE_KERNEL(ops::Routing::kMaxExperts, 1) void route(ops::Route op) {
  static_assert(kMostWaves == wave::kLanes);
  Shared& shared = *wave::shared<Shared>();
  const int id = wave::thread();
  if (id == 0) shared.count = 0;
  if (id < kMostWaves && id * wave::kLanes >= wave::threads()) shared.tops[id] = kNone;
  wave::start_next();
  wave::await_inputs();
  const std::int64_t row = wave::block_x();
  const std::uint32_t rank = id < op.experts ? rank_of(op.logits[row * op.experts + id]) : kNone;
  const std::uint32_t top = wave::max_unsigned(rank);
  if (wave::lane() == 0) shared.tops[wave::index()] = top;
  wave::sync_block();

  if (rank >= find_bar(shared, op.routing.used))
    shared.candidates[wave::atomic_add(&shared.count, 1)] = Key{rank} << 32 | ~static_cast<std::uint32_t>(id);
  wave::sync_block();

  // A wave ranks one candidate at a time.
  const int count = shared.count;
  VARVE_UNROLL_BY(1)
  for (int own = wave::index(); own < count; own += wave::threads() / wave::kLanes) {
    const Key key = shared.candidates[own];
    int better = 0;
    VARVE_UNROLL_BY(1)
    for (int first = 0; first < count; first += wave::kLanes) {
      const int other = first + wave::lane();
      better += wave::count_bits(wave::ballot(other < count && shared.candidates[other] > key));
    }
    if (better < op.routing.used && wave::lane() == 0) shared.best[better] = key;
  }
  wave::sync_block();
  if (wave::index() > 0) return;

  const Key own = shared.best[std::min(wave::lane(), op.routing.used - 1)];
  const int own_id = static_cast<int>(~own);
  const float own_logit =
      wave::lane() < op.routing.used ? logit_of(static_cast<std::uint32_t>(own >> 32)) : -INFINITY;
  const float weight = wave::fast_exp(own_logit - wave::shuffle(own_logit, 0));
  const float total = wave::sum(weight);
  if (wave::lane() >= op.routing.used) return;
  op.routing.ids[row * op.routing.used + wave::lane()] = own_id;
  op.routing.weights[row * op.routing.used + wave::lane()] = weight / total;
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::Route& op) {
  static_assert(ops::Routing::kMaxUsed <= wave::kLanes);
  context.stream.launch(route, {{step.size}, round_up(op.experts, wave::kLanes), sizeof(Shared)}, op);
}

}  // namespace varve::gpu::VARVE_TARGET
