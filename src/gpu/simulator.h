// The GPU back end with its kernels run on the CPU, a fiber for each lane. For tests.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/wave/simulator/card.h"
#include "ops/backend.h"

namespace varve::gpu {

/// As an NVIDIA card. In the library varve_gpu_simulator.
std::unique_ptr<ops::Backend> make_simulator();

struct Simulator {
  std::string name;
  std::unique_ptr<ops::Backend> (*make)();
};

/// As each generation of AMD cards. In the library varve_gpu_amd_simulators.
std::vector<Simulator> amd_simulators();

}  // namespace varve::gpu
