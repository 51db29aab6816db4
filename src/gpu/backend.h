// The GPU back end. Every build has these functions; one without CUDA finds no card.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ops/backend.h"

namespace varve::gpu {

struct Card {
  std::string name;
  std::int64_t total_bytes = 0;
};

/// The cards that the driver offers, in its order.
std::vector<Card> cards();

std::unique_ptr<ops::Backend> make_backend(int index);

}  // namespace varve::gpu
