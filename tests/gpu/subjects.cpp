#include "gpu/backend.h"
#include "gpu/simulator.h"
#include "ops/harness.h"

namespace varve::test {

std::vector<Subject> subjects() {
  return {{"simulator", gpu::make_simulator},
          {"cuda", [] { return gpu::cards().empty() ? nullptr : gpu::make_backend(0); }}};
}

}  // namespace varve::test
