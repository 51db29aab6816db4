#include "engine/offload/miss_planner.h"

#include <gtest/gtest.h>

namespace varve::test {
namespace {

constexpr double kExpertBytes = 1.4e6;
constexpr double kGamingGpu = 450e9;
constexpr double kDataCentreGpu = 3000e9;

/// Returns a planner after many steps of three rows, in which a layer has used so many experts.
engine::MissPlanner after_steps(double gpu_bytes_per_second, double cached, double fetched) {
  engine::MissPlanner planner;
  planner.gpu_bytes_per_second = gpu_bytes_per_second;
  planner.pcie_bytes_per_second = 25e9;
  for (int step = 0; step < 200; ++step) planner.observe(3, {cached * kExpertBytes, fetched * kExpertBytes});
  return planner;
}

TEST(MissPlanner, OverlapsOnlyIfBothTheProductsAndTheFetchesAreLong) {
  EXPECT_TRUE(after_steps(kGamingGpu, 20, 2).overlaps(3));
  EXPECT_FALSE(after_steps(kGamingGpu, 20, 2).overlaps(1));
  EXPECT_FALSE(after_steps(kGamingGpu, 22, 0.1).overlaps(3));
  EXPECT_FALSE(after_steps(kDataCentreGpu, 20, 2).overlaps(3));
}

TEST(MissPlanner, TheCpuMayTakeAsLongAsTheProductsThatFollowTheFetches) {
  const double products = 20 * kExpertBytes / kGamingGpu;
  EXPECT_GT(after_steps(kGamingGpu, 20, 0).head_start_seconds(3), products);
  EXPECT_LT(after_steps(kGamingGpu, 20, 2).head_start_seconds(3), products);
  EXPECT_LT(after_steps(kDataCentreGpu, 20, 0).head_start_seconds(3), products);
}

TEST(MissPlanner, AdmissionsGiveWayToMisses) {
  const engine::MissPlanner planner = after_steps(kGamingGpu, 20, 2);
  EXPECT_DOUBLE_EQ(planner.admission_bytes(0.01, 0), 0.005 * 25e9);
  EXPECT_LT(planner.admission_bytes(0.01, 0.002), planner.admission_bytes(0.01, 0) / 4);
  EXPECT_GT(planner.admission_bytes(0.01, 0.002), 0);
  EXPECT_EQ(planner.admission_bytes(0.01, 0.02), 0);
}

}  // namespace
}  // namespace varve::test
