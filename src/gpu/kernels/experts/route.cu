// Picks each row's experts. Bound by latency: a wave holds a row's logits in registers, as integers that sort
// as the floats do, and takes the best that is left in each round.
#include "gpu/kernels/ops.h"
#include "gpu/wave/wave.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr std::uint32_t kSignBit = 0x80000000;
constexpr std::uint32_t kTaken = 0;

/// NaN ranks with minus infinity, which is still above kTaken; and the two zeros tie.
VARVE_DEVICE std::uint32_t rank_of(float logit) {
  const auto bits = bits_as<std::uint32_t>(fmaxf(logit, -INFINITY) + 0.0F);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

VARVE_DEVICE float logit_of(std::uint32_t rank) {
  return bits_as<float>((rank & kSignBit) != 0 ? rank ^ kSignBit : ~rank);
}

template <int kPerLane>
VARVE_KERNEL(wave::kLanes, 1)
void route(ops::Route op) {
  wave::await_inputs();
  const std::int64_t row = wave::block_x();
  std::uint32_t ranks[kPerLane];
  VARVE_UNROLL
  for (int i = 0; i < kPerLane; ++i) {
    const int expert = i * wave::kLanes + wave::lane();
    ranks[i] = expert < op.experts ? rank_of(op.logits[row * op.experts + expert]) : kTaken;
  }

  // Lane k keeps the result of round k.
  int own_id = 0;
  float own_logit = -INFINITY;
  for (int round = 0; round < op.routing.used; ++round) {
    std::uint32_t best = kTaken;
    VARVE_UNROLL
    for (const std::uint32_t rank : ranks) best = rank > best ? rank : best;
    best = wave::max_unsigned(best);
    std::uint32_t lowest = ~0U;
    VARVE_UNROLL
    for (int i = kPerLane - 1; i >= 0; --i)
      lowest = ranks[i] == best ? i * wave::kLanes + wave::lane() : lowest;
    const int id = static_cast<int>(~wave::max_unsigned(~lowest));
    VARVE_UNROLL
    for (int i = 0; i < kPerLane; ++i) ranks[i] = id == i * wave::kLanes + wave::lane() ? kTaken : ranks[i];
    if (wave::lane() == round) {
      own_id = id;
      own_logit = logit_of(best);
    }
  }

  const float weight = wave::fast_exp(own_logit - wave::shuffle(own_logit, 0));
  const float total = wave::sum(weight);
  if (wave::lane() >= op.routing.used) return;
  op.routing.ids[row * op.routing.used + wave::lane()] = own_id;
  op.routing.weights[row * op.routing.used + wave::lane()] = weight / total;
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::Route& op) {
  static_assert(ops::Routing::kMaxExperts <= 32 * wave::kLanes && ops::Routing::kMaxUsed <= wave::kLanes);
  const int per_lane = ceil_div(op.experts, wave::kLanes);
  auto* kernel = route<32>;
  if (per_lane <= 16) kernel = route<16>;
  if (per_lane <= 8) kernel = route<8>;
  context.stream.launch(kernel, {{step.size}, wave::kLanes}, op);
}

}  // namespace varve::gpu::VARVE_TARGET
