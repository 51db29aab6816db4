#pragma once

#include <span>
#include <vector>

#include "engine/device.h"
#include "engine/plan.h"

namespace varve::engine {

Machine machine_of(const Device& device);

/// With `is_timed`, each has its measured speed. That is rounded, so that the next start finds the same
/// split.
std::vector<Machine> machines_of(std::span<const Device> devices, bool is_timed);

}  // namespace varve::engine
