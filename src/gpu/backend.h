// The GPU back end. Every build has these functions; one without CUDA or HIP finds no card.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/backend.h"

namespace varve::gpu {

struct Card {
  std::string name;
  std::int64_t total_bytes = 0;
  std::string architecture;  ///< Such as sm_90 or gfx1201.
  bool has_kernels = true;   ///< Whether this build can use it.
};

/// What this build drives cards with, as --device spells it: "cuda", "hip" or nothing.
std::string_view runtime_name();

/// For people. It needs a card.
std::string driver_versions();

/// The cards that the driver offers, in its order.
std::vector<Card> cards();

std::unique_ptr<ops::Backend> make_backend(int index);

}  // namespace varve::gpu
