#include "engine/offload/layout.h"

#include <algorithm>
#include <numeric>

namespace varve::engine {

std::int64_t padded_bytes(const ops::Matrix& stack) {
  return round_up<std::int64_t>(stack[0].bytes(), ops::kOffsetBytes);
}

std::int64_t blob_bytes(const ops::FeedForward& stack) {
  return padded_bytes(stack.gate) + padded_bytes(stack.up) + padded_bytes(stack.down);
}

ExpertShape ExpertShape::of(std::span<const ops::FeedForward> stacks, int used) {
  ExpertShape shape{.experts = stacks.empty() ? 0 : stacks[0].gate.count, .used = used};
  for (const ops::FeedForward& stack : stacks) shape.blob_bytes.push_back(engine::blob_bytes(stack));
  return shape;
}

std::int64_t ExpertShape::largest_blob() const {
  return blob_bytes.empty() ? 0 : std::ranges::max(blob_bytes);
}

std::int64_t ExpertShape::layer_bytes(int count) const {
  return experts * std::accumulate(blob_bytes.begin(), blob_bytes.begin() + count, std::int64_t{0});
}

std::int64_t ExpertShape::slot_bytes(int slots) const {
  return slots == 0 ? 0
                    : (slots / layers() * layer_bytes(layers()) + layer_bytes(slots % layers())) / experts;
}

int ExpertShape::slots_within(std::int64_t bytes) const {
  if (bytes >= layer_bytes(layers())) return keys();
  int slots = static_cast<int>(std::max<std::int64_t>(bytes, 0) / slot_bytes(layers())) * layers();
  while (slot_bytes(slots + 1) <= bytes) ++slots;
  return slots;
}

}  // namespace varve::engine
