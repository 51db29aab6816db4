#include "engine/offload/mtp_offloader.h"

namespace varve::engine {
namespace {

/// Prefill stops before the block's experts.
model::Capacity without_prefill(model::Capacity capacity) {
  capacity.chunk = 1;
  return capacity;
}

Placement own_placement(Placement placement, const ExpertShape& shape) {
  placement.layers_in_ram = 1;
  placement.slots = placement.mtp_slots;
  placement.pool_bytes = MtpOffloader::device_bytes(shape, placement.slots);
  return placement;
}

}  // namespace

std::int64_t MtpOffloader::device_bytes(const ExpertShape& shape, int slots) {
  return shape.keys() == 0 ? 0 : shape.slot_bytes(slots) + shape.spare_bytes();
}

std::int64_t MtpOffloader::host_bytes(const ExpertShape& shape, int width, const model::Capacity& capacity) {
  return shape.keys() == 0
             ? 0
             : shape.layer_bytes(1) + Offloader::host_bytes(shape, width, without_prefill(capacity));
}

MtpOffloader::MtpOffloader(const gguf::ModelFile& file, const model::ModelConfig& config, ExpertShape shape,
                           const model::Capacity& capacity, const Placement& placement, Device& device)
    : shape_(std::move(shape)),
      slots_(placement.mtp_slots),
      pool_(device.backend->allocate(device_bytes(shape_, slots_))),
      offloader_(model::mtp_file_of(file, config), model::Weights(file, config).mtp_experts(), shape_.used,
                 without_prefill(capacity), own_placement(placement, shape_), device, pool_.get(), {}) {}

void MtpOffloader::serve_step(int rows, FunctionRef<void()> start) {
  offloader_.serve_step(rows, 0, shape_.slot_bytes(slots_), start);
}

}  // namespace varve::engine
