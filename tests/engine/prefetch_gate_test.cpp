#include "engine/offload/prefetch_gate.h"

#include <gtest/gtest.h>

namespace varve::test {
namespace {

/// Returns the share of steps that prefetch, when a layer misses for so long and so many guesses are right.
double share_open(engine::PrefetchGate& gate, double miss_seconds, double right, int rows = 1) {
  constexpr int kSteps = 4000;
  int open = 0;
  for (int step = 0; step < kSteps; ++step) {
    open += gate.is_open() ? 1 : 0;
    gate.observe(rows, miss_seconds, gate.is_open() ? right * miss_seconds : 0);
  }
  return static_cast<double>(open) / kSteps;
}

TEST(PrefetchGate, IsOpenWhileGuessesSaveMoreThanTheyCost) {
  engine::PrefetchGate gate;
  EXPECT_EQ(share_open(gate, 100e-6, 0.5), 1);
  EXPECT_LT(share_open(gate, 5e-6, 0.5), 0.05);
  EXPECT_GT(share_open(gate, 100e-6, 0.5), 0.95);
  EXPECT_LT(share_open(gate, 100e-6, 0), 0.3);
  EXPECT_GT(share_open(gate, 100e-6, 0.5), 0.95);
}

TEST(PrefetchGate, GuessesForSeveralRowsMustSaveMore) {
  engine::PrefetchGate gate;
  EXPECT_EQ(share_open(gate, 30e-6, 0.5, 1), 1);
  EXPECT_LT(share_open(gate, 30e-6, 0.5, 3), 0.05);
  EXPECT_GT(share_open(gate, 100e-6, 0.5, 3), 0.95);
}

}  // namespace
}  // namespace varve::test
