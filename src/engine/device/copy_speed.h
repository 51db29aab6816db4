#pragma once

#include <span>

#include "ops/backend.h"

namespace varve::engine {

/// Returns the bytes per second of the fastest of a few copies, which overwrite `device`. A pinned `source`
/// measures PCIe, and one on the GPU measures that GPU's memory.
double measure_copies(ops::CopyStream& copy_stream, std::byte* device, std::span<const std::byte> source);

}  // namespace varve::engine
