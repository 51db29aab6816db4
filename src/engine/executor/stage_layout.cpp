#include "engine/executor/stage_layout.h"

#include <algorithm>

#include "engine/offload/prefill_loader.h"
#include "engine/planner/plan.h"

namespace varve::engine {

StageLayout::StageLayout(const gguf::ModelFile& file, model::ModelConfig part,
                         const model::Capacity& capacity, const Placement& placement)
    : config(std::move(part)),
      capacity(capacity),
      placement(placement),
      footprint(model::footprint(config, capacity, capacity.kv_format.value())) {
  const WeightSizes sizes = WeightSizes::of(model::Weights(file, config), config);
  experts = sizes.experts;
  mtp_experts = sizes.mtp_shape;
  sublayer_buffer_bytes = sizes.sublayers.layer_bytes(placement.sublayers.offloaded);
  first_slot =
      std::max(placement.pool_bytes - (caches_experts() ? experts.spare_bytes() : 0) -
                   capacity.sequences * footprint.slot,
               pages_end(capacity.pages()) + chunk_workspace(config, capacity, 1, sublayer_buffer_bytes));
  model::Arena arena;
  const model::State state(config, capacity, capacity.kv_format.value(), arena, nullptr, nullptr);
  for (std::size_t layer = 0; layer < config.layers.size() + (config.mtp ? 1 : 0); ++layer)
    pieces.push_back(state.layer(layer).pieces);
}

bool StageLayout::has_room(const MicroBatch& batch) const {
  return model::Workspace(config, batch.shape, nullptr).bytes + sublayer_buffer_bytes +
             (caches_experts() ? 2 * PrefillLoader::buffer_bytes(experts, batch.rows) : 0) <=
         slot_start(batch.usage.lowest_sequence) - pages_end(batch.usage.pages);
}

}  // namespace varve::engine
