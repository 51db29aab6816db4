#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "engine/offload/layout.h"
#include "engine/offload/placement.h"
#include "model/memory/workspace.h"
#include "model/network.h"

namespace varve::engine {

/// What the sequences use of a device's pool: KV pages from its start, and state slots at its end.
struct PoolUsage {
  int pages = 0;
  int lowest_sequence = 0;
};

/// The chunks that go through one stage together, each layer for all of them before the next.
struct MicroBatch {
  model::PrefillBatchShape shape;
  int rows = 0;  ///< The sum over its chunks.
  PoolUsage usage;
};

/// How a stage uses its device's pool. KV pages lie at the start, and the sequences' state slots at the end,
/// so the highest sequences are best used first. Prefill works just below the slots in use, and an expert
/// cache has the rest.
struct StageLayout {
  /// The capacity must have a KV format.
  StageLayout(const gguf::ModelFile& file, model::ModelConfig part, const model::Capacity& capacity,
              const Placement& placement);

  [[nodiscard]] bool caches_experts() const { return placement.home == Placement::Home::kCached; }
  /// Whether prefill copies weights to the GPU, which then serve all the chunks of a micro-batch.
  [[nodiscard]] bool streams_weights() const { return caches_experts() || sublayer_buffer_bytes > 0; }
  [[nodiscard]] std::int64_t pages_end(int pages) const { return pages * footprint.page; }
  [[nodiscard]] std::int64_t slot_start(int sequence) const { return first_slot + sequence * footprint.slot; }
  /// The largest input or output of any call of the stage.
  [[nodiscard]] std::int64_t transfer_bytes() const {
    return std::max({footprint.inputs, footprint.logits, footprint.page, footprint.saved, footprint.fixed});
  }
  /// Whether the micro-batch fits, together with the offloaded experts of two layers, or sublayers of one.
  [[nodiscard]] bool has_room(const MicroBatch& batch) const;

  model::ModelConfig config;
  model::Capacity capacity;
  Placement placement;
  model::MemoryFootprint footprint;
  ExpertShape experts;
  ExpertShape mtp_experts;
  std::int64_t sublayer_buffer_bytes;  ///< What prefill takes for the offloaded sublayers of one layer.
  std::int64_t first_slot;
  /// LayerState::pieces for each layer, and then for the MTP block.
  std::vector<std::array<model::SlotPiece, 2>> pieces;
};

}  // namespace varve::engine
