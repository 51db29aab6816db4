// A merge changes no result, so only a count of the kernels shows that it still happens.
#include "ops/merged_block.h"
#include "simulator/simulated_gpu.h"
#include "simulator/simulator.h"

namespace varve::test::merged {
namespace {

int kernels_in_graph(const Shape& shape) {
  Device device(gpu::make_simulator());
  Block block(device, shape, logits_for(shape));
  const int before = gpu::simulated_gpu.unflushed;
  device.run_graph([&] { block.run(); });
  return gpu::simulated_gpu.unflushed - before;
}

TEST(KernelCount, ALoneRowHasNoKernelForTheRoutingOrTheSum) {
  // Gate with up, down, and the norm's one or two.
  EXPECT_EQ(kernels_in_graph({}), 3);
  EXPECT_EQ(kernels_in_graph({.hyper_connection = quant::Type::BF16}), 4);
}

TEST(KernelCount, SeveralRowsHaveBoth) {
  EXPECT_EQ(kernels_in_graph({.rows = 2}), 5);
  EXPECT_EQ(kernels_in_graph({.rows = 2, .hyper_connection = quant::Type::BF16}), 6);
}

}  // namespace
}  // namespace varve::test::merged
