#include <algorithm>

#include "gpu/backend.h"
#include "gpu/simulator.h"
#include "ops/harness.h"

namespace varve::test {
namespace {

std::unique_ptr<ops::Backend> first_card() {
  const std::vector<gpu::Card> cards = gpu::cards();
  const auto card = std::ranges::find_if(cards, &gpu::Card::has_kernels);
  return card == cards.end() ? nullptr : gpu::make_backend(static_cast<int>(card - cards.begin()));
}

}  // namespace

std::vector<Subject> subjects() {
  return {{"simulator", gpu::make_simulator}, {gpu::runtime_name() == "hip" ? "hip" : "cuda", first_card}};
}

}  // namespace varve::test
