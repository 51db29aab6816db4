#pragma once

namespace varve::engine {

/// Decides whether decode steps prefetch the next layer's experts. Guessing them costs every layer a little,
/// which is lost when the cache has nearly all that they pick.
class PrefetchGate {
 public:
  [[nodiscard]] bool is_open() const { return miss_seconds_ * share_prefetched_ > guess_seconds_; }

  /// Takes a step's means for one layer: the time that its misses would take without prefetches, and the part
  /// of that which prefetches have saved.
  void observe(int rows, double miss_seconds, double prefetched_seconds) {
    if (!is_open()) {
      // Without guesses nothing is learnt about them, so the estimate slowly returns to its prior.
      share_prefetched_ += (kPriorShare - share_prefetched_) / 512;
    } else if (miss_seconds > 0) {
      share_prefetched_ += (prefetched_seconds / miss_seconds - share_prefetched_) / 32;
    }
    miss_seconds_ += (miss_seconds - miss_seconds_) / 16;
    guess_seconds_ += ((rows == 1 ? kOneRowSeconds : kSeveralRowsSeconds) - guess_seconds_) / 16;
  }

 private:
  /// What the second router and the prefetch kernel add to a layer. These are assumptions. A fit to runs
  /// on an H100 gave about 6 µs for one row.
  static constexpr double kOneRowSeconds = 8e-6;
  static constexpr double kSeveralRowsSeconds = 18e-6;
  static constexpr double kPriorShare = 0.5;

  double guess_seconds_ = kOneRowSeconds;
  double miss_seconds_ = 100e-6;
  double share_prefetched_ = kPriorShare;
};

}  // namespace varve::engine
