// How a block picks a row's experts, in the routing's own kernel or in the experts' products.
//
// Bound by latency. A thread holds one logit, as an integer that sorts as the floats do. The waves' best give
// a bar that few others pass, and those few count who beats them.
#pragma once

#include <algorithm>

#include "backends/gpu/wave/wave.h"
#include "ops/experts.h"

namespace varve::gpu::VARVE_TARGET {

/// One of a row's picks. The lanes of a wave hold them all, best first.
struct LanePick {
  int id;
  float logit;

  /// One whole wave calls it.
  VARVE_DEVICE void store(const ops::Routing& routing, std::int64_t row) const {
    const float best = wave::shuffle(logit, 0);
    const float weight = wave::fast_exp((wave::lane() < routing.used ? logit : -INFINITY) - best);
    const float total = wave::sum(weight);
    if (wave::lane() >= routing.used) return;
    routing.ids[row * routing.used + wave::lane()] = id;
    routing.weights[row * routing.used + wave::lane()] = weight / total;
  }
};

/// It lies in shared memory, and needs no clearing.
class ExpertPicker {
 public:
  /// The whole block calls it, and must have a thread for each expert. Every wave gets the picks.
  VARVE_DEVICE LanePick pick(const ops::Route& op, std::int64_t row) {
    const int id = wave::thread();
    const std::uint32_t rank = id < op.experts ? rank_of(op.logits[row * op.experts + id]) : kNone;
    if (id == 0) count_ = 0;
    if (id < kMostWaves && id * wave::kLanes >= wave::threads()) tops_[id] = kNone;
    const std::uint32_t top = wave::max_unsigned(rank);
    if (wave::lane() == 0) tops_[wave::index()] = top;
    wave::sync_block();

    if (rank >= find_bar(op.routing.used))
      candidates_[wave::atomic_add(&count_, 1)] = Key{rank} << 32 | ~static_cast<std::uint32_t>(id);
    wave::sync_block();

    sort_best(op.routing.used);
    wave::sync_block();
    const Key own = best_[std::min(wave::lane(), op.routing.used - 1)];
    return {static_cast<int>(~own), logit_of(static_cast<std::uint32_t>(own >> 32))};
  }

 private:
  /// A rank, and below it the complement of the id: the larger key wins.
  using Key = std::uint64_t;

  static constexpr std::uint32_t kSignBit = 0x80000000;
  static constexpr std::uint32_t kNone = 0;
  static constexpr int kMostWaves = ops::Routing::kMaxExperts / wave::kLanes;
  static_assert(kMostWaves == wave::kLanes && ops::Routing::kMaxUsed <= wave::kLanes);

  /// NaN ranks with minus infinity, which is still above kNone; and the two zeros tie.
  VARVE_DEVICE static std::uint32_t rank_of(float logit) {
    const auto bits = bits_as<std::uint32_t>(fmaxf(logit, -INFINITY) + 0.0F);
    return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  }

  VARVE_DEVICE static float logit_of(std::uint32_t rank) {
    return bits_as<float>((rank & kSignBit) != 0 ? rank ^ kSignBit : ~rank);
  }

  /// Returns a rank that at least `used` logits reach: the lowest of the best so many waves' tops.
  [[nodiscard]] VARVE_DEVICE std::uint32_t find_bar(int used) const {
    const std::uint32_t own = tops_[wave::lane()];
    int better = 0;
    VARVE_UNROLL_BY(4)
    for (int first = 0; first * wave::kLanes < wave::threads(); first += 4) {
      const auto others = load_pack<4>(tops_ + first);
      VARVE_UNROLL
      for (const std::uint32_t other : others.value) better += other > own ? 1 : 0;
    }
    return std::max(~wave::max_unsigned(better < used ? ~own : 0), kNone + 1);
  }

  /// A wave ranks one candidate at a time. Unless the compiler knows that a wave's lanes leave the loop
  /// together, it guards every later shuffle of the kernel.
  VARVE_DEVICE void sort_best(int used) {
    const int count = wave::uniform(count_);
    VARVE_UNROLL_BY(1)
    for (int own = wave::uniform(wave::index()); own < count; own += wave::threads() / wave::kLanes) {
      const Key key = candidates_[own];
      int better = 0;
      VARVE_UNROLL_BY(1)
      for (int first = 0; first < count; first += wave::kLanes) {
        const int other = first + wave::lane();
        better += wave::count_bits(wave::ballot(other < count && candidates_[other] > key));
      }
      if (better < used && wave::lane() == 0) best_[better] = key;
    }
  }

  alignas(wave::kCopyBytes) std::uint32_t tops_[kMostWaves];
  int count_;
  Key best_[ops::Routing::kMaxUsed];
  Key candidates_[ops::Routing::kMaxExperts];
};

}  // namespace varve::gpu::VARVE_TARGET
