// How a block picks a row's experts. Bound by latency: a thread holds its logits as integers that sort as the
// floats do. The best of each 32 give a bar that few others pass, and those few count who beats them.
#pragma once

#include <algorithm>

#include "backends/gpu/wave/wave.h"
#include "ops/experts.h"

namespace varve::gpu::VARVE_TARGET {

/// It lies in shared memory.
class RowRouter {
 public:
  /// The whole block calls this, and later `route`.
  VARVE_DEVICE void clear(int experts) {
    if (wave::thread() == 0) count_ = 0;
    if (wave::thread() < kMostTops && wave::thread() * wave::kLanes >= experts) tops_[wave::thread()] = kNone;
  }

  /// `logits[i]` is that of the expert `i * threads + thread`, if there is one.
  template <int kLogits>
  VARVE_DEVICE void route(const ops::Route& op, std::int64_t row, const float (&logits)[kLogits]) {
    const auto id = [](int i) { return i * wave::threads() + wave::thread(); };
    std::uint32_t ranks[kLogits];
    VARVE_UNROLL
    for (int i = 0; i < kLogits; ++i) {
      ranks[i] = id(i) < op.experts ? rank_of(logits[i]) : kNone;
      const std::uint32_t top = wave::max_unsigned(ranks[i]);
      if (wave::lane() == 0 && id(i) < op.experts) tops_[id(i) / wave::kLanes] = top;
    }
    wave::sync_block();

    const std::uint32_t bar = find_bar(op);
    VARVE_UNROLL
    for (int i = 0; i < kLogits; ++i) {
      if (ranks[i] >= bar)
        candidates_[wave::atomic_add(&count_, 1)] = Key{ranks[i]} << 32 | ~static_cast<std::uint32_t>(id(i));
    }
    wave::sync_block();
    sort_candidates(op.routing.used);
    wave::sync_block();
    if (wave::index() == 0) write(op.routing, row);
  }

 private:
  static constexpr std::uint32_t kSignBit = 0x80000000;
  static constexpr std::uint32_t kNone = 0;
  static constexpr int kMostTops = ops::Routing::kMaxExperts / wave::kLanes;
  static_assert(kMostTops == wave::kLanes && ops::Routing::kMaxUsed <= wave::kLanes);

  /// A rank, and below it the complement of the id: the larger key wins.
  using Key = std::uint64_t;

  /// NaN ranks with minus infinity, which is still above kNone; and the two zeros tie.
  VARVE_DEVICE static std::uint32_t rank_of(float logit) {
    const auto bits = bits_as<std::uint32_t>(fmaxf(logit, -INFINITY) + 0.0F);
    return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
  }

  VARVE_DEVICE static float logit_of(std::uint32_t rank) {
    return bits_as<float>((rank & kSignBit) != 0 ? rank ^ kSignBit : ~rank);
  }

  /// Returns a rank that at least `used` logits reach: the lowest of the best so many tops.
  [[nodiscard]] VARVE_DEVICE std::uint32_t find_bar(const ops::Route& op) const {
    const std::uint32_t own = tops_[wave::lane()];
    int better = 0;
    VARVE_UNROLL_BY(4)
    for (int first = 0; first * wave::kLanes < op.experts; first += 4) {
      const auto others = load_pack<4>(tops_ + first);
      VARVE_UNROLL
      for (const std::uint32_t other : others.value) better += other > own ? 1 : 0;
    }
    return std::max(~wave::max_unsigned(better < op.routing.used ? ~own : 0), kNone + 1);
  }

  /// A wave ranks one candidate at a time.
  VARVE_DEVICE void sort_candidates(int used) {
    const int count = count_;
    VARVE_UNROLL_BY(1)
    for (int own = wave::index(); own < count; own += wave::threads() / wave::kLanes) {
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

  VARVE_DEVICE void write(const ops::Routing& routing, std::int64_t row) const {
    const Key own = best_[std::min(wave::lane(), routing.used - 1)];
    const float logit =
        wave::lane() < routing.used ? logit_of(static_cast<std::uint32_t>(own >> 32)) : -INFINITY;
    const float weight = wave::fast_exp(logit - wave::shuffle(logit, 0));
    const float total = wave::sum(weight);
    if (wave::lane() >= routing.used) return;
    routing.ids[row * routing.used + wave::lane()] = static_cast<int>(~own);
    routing.weights[row * routing.used + wave::lane()] = weight / total;
  }

  alignas(wave::kCopyBytes) std::uint32_t tops_[kMostTops];
  int count_;
  Key best_[ops::Routing::kMaxUsed];
  Key candidates_[ops::Routing::kMaxExperts];
};

}  // namespace varve::gpu::VARVE_TARGET
