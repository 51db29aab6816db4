#include "engine/executor/gpu_check.h"

#include <format>

#include "model/weights/weights.h"
#include "selftest/selftest.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

selftest::Workload workload_of(const gguf::ModelFile& file, const StageLayout& layout) {
  const model::ModelConfig& config = layout.config;
  selftest::Workload workload{.kv_format = layout.capacity.kv_format.value(),
                              .selects_blocks = config.indexer.heads > 0,
                              .mixes_ngrams = config.ngrams.present(),
                              .drafts = config.mtp.has_value(),
                              .sees_images = config.tower.has_value(),
                              .caches_experts = layout.caches_experts()};
  const model::Weights weights(file, config, layout.capacity.hc_q8);
  for (const ops::Matrix* matrix : weights.all_matrices()) workload.types.insert(matrix->type);
  for (const ops::FeedForward& experts : weights.experts())
    workload.expert_types.insert({experts.gate.type, experts.up.type, experts.down.type});
  for (const model::LayerWeights& layer : weights.tensors().layers) {
    for (const model::PreNormWeights& read : {layer.mixer_norm, layer.feed_forward_norm}) {
      if (read.down.present()) workload.hyper_connection_types.insert({read.down.type, read.up.type});
    }
  }
  for (const model::Table& table : {weights.tensors().embedding, weights.tensors().mtp.embedding}) {
    if (layout.placement.looks_ahead && table.rows > 0) workload.embedding_types.insert(table.type);
  }
  return workload;
}

}  // namespace

void check_gpu(const Device& device, const gguf::ModelFile& file, const StageLayout& layout) {
  if (!device.open_for_check) return;
  const std::optional<std::string> fault =
      selftest::first_fault(device.open_for_check(), workload_of(file, layout), *device.threads);
  if (!fault) return;
  throw Error(
      std::format("{} gives wrong results, so Varve will not use it\n  {}", device.description(), *fault),
      std::format("update the GPU's driver and compiler, or use --device cpu. `varve selftest --device "
                  "{}` gives the report for a bug ticket",
                  device.name),
      Error::Kind::kDevice);
}

}  // namespace varve::engine
