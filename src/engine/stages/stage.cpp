#include "engine/stages/stage.h"

#include <algorithm>

#include "engine/experts/streamer.h"
#include "engine/plan.h"

namespace varve::engine {

StageLayout::StageLayout(const gguf::ModelFile& file, model::Geometry part, const model::Capacity& capacity,
                         const Placement& placement)
    : geometry(std::move(part)),
      capacity(capacity),
      placement(placement),
      footprint(model::footprint(geometry, capacity, capacity.kv_format.value())),
      experts(ExpertShape::of(model::Weights(file, geometry).experts(), geometry.feed_forward.used)),
      first_slot(std::max(placement.pool_bytes - (caches_experts() ? experts.spare_bytes() : 0) -
                              capacity.sequences * footprint.slot,
                          pages_end(capacity.pages()) + chunk_workspace(geometry, capacity))) {
  model::Arena arena;
  const model::State state(geometry, capacity, capacity.kv_format.value(), arena, nullptr, nullptr);
  for (std::size_t layer = 0; layer < geometry.layers.size() + (geometry.draft ? 1 : 0); ++layer)
    pieces.push_back(state.layer(layer).pieces);
}

bool StageLayout::has_room(const order::BeginPass& pass) const {
  return model::Workspace(geometry, pass.shape, nullptr).bytes +
             (caches_experts() ? 2 * Streamer::buffer_bytes(experts, pass.rows) : 0) <=
         slot_start(pass.occupancy.lowest_sequence) - pages_end(pass.occupancy.frames);
}

}  // namespace varve::engine
