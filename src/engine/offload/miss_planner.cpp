// The constants are fitted to traces of an H100.
#include "engine/offload/miss_planner.h"

#include <algorithm>

namespace varve::engine {
namespace {

/// What a layer's two products take beyond their bytes.
constexpr double kOneRowSeconds = 10e-6;
constexpr double kSeveralRowsSeconds = 20e-6;
/// What overlapping costs: two more products, the wait between two streams, and fewer blocks to fetch.
constexpr double kOverlapSeconds = 45e-6;

}  // namespace

void MissPlanner::observe(int rows, const LayerBytes& bytes) {
  constexpr double kWeight = 1.0 / 16;
  per_row_.cached += kWeight * (bytes.cached / rows - per_row_.cached);
  per_row_.fetched += kWeight * (bytes.fetched / rows - per_row_.fetched);
}

double MissPlanner::cached_seconds(int rows) const {
  return (rows == 1 ? kOneRowSeconds : kSeveralRowsSeconds) + rows * per_row_.cached / gpu_bytes_per_second;
}

bool MissPlanner::overlaps(int rows) const {
  return std::min(cached_seconds(rows), rows * per_row_.fetched / pcie_bytes_per_second) > kOverlapSeconds;
}

double MissPlanner::head_start_seconds(int rows) const {
  return overlaps(rows) ? kSeveralRowsSeconds : cached_seconds(rows);
}

/// An admission delays each miss that it meets on PCIe. So admissions get half of the idle time if no miss
/// needs PCIe, and much less as soon as some do.
double MissPlanner::admission_bytes(double seconds, double busy_seconds) const {
  constexpr double kBusyWeight = 15;
  const double share = 0.5 / (1 + kBusyWeight * busy_seconds / seconds);
  return share * std::max(seconds - busy_seconds, 0.0) * pcie_bytes_per_second;
}

}  // namespace varve::engine
