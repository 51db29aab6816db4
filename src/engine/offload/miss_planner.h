#pragma once

namespace varve::engine {

/// Decides how a decode step serves its misses, from the bytes that recent layers have moved.
class MissPlanner {
 public:
  /// A step's mean bytes of experts in one layer.
  struct LayerBytes {
    double cached = 0;   ///< Those that were on the GPU when the layer began.
    double fetched = 0;  ///< Those that the layer waited for on PCIe.
  };

  void observe(int rows, const LayerBytes& bytes);

  /// Whether cached experts should be multiplied while missed ones cross PCIe.
  [[nodiscard]] bool overlaps(int rows) const;
  /// Returns how long the GPU goes on after its last fetch, so that the CPU can take as much longer.
  [[nodiscard]] double head_start_seconds(int rows) const;
  /// Returns the bytes of experts to admit in the background, after a step that took `seconds`, of which
  /// misses kept PCIe busy for `busy_seconds`.
  [[nodiscard]] double admission_bytes(double seconds, double busy_seconds) const;

  double gpu_bytes_per_second = 1;
  double pcie_bytes_per_second = 1;

 private:
  [[nodiscard]] double cached_seconds(int rows) const;

  LayerBytes per_row_;
};

}  // namespace varve::engine
