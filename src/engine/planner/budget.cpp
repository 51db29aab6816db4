#include "engine/planner/budget.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/kv/disk_cache.h"
#include "engine/multimodal/inputs.h"
#include "engine/offload/dense_offloader.h"
#include "engine/offload/mtp_offloader.h"
#include "engine/planner/prompt_cache_size.h"
#include "engine/planner/settings.h"
#include "model/memory/workspace.h"
#include "model/vision/tower.h"

namespace varve::engine {
namespace {

using Home = Placement::Home;

/// After it has opened a GPU, the driver takes more for kernels, graphs and their scratch memory.
constexpr std::int64_t kDriverBytes = kOpenGpuBytes + (160 << 20);
/// The program's own RAM: its code, the tokenizer and the requests in flight.
constexpr std::int64_t kProgramBytes = 256 << 20;
/// With a GPU, the program also has the driver and the buffers that upload the weights.
constexpr std::int64_t kGpuProgramBytes = 768 << 20;
/// What a server's largest requests may take beyond kProgramBytes, when they all come at once.
constexpr std::int64_t kLargestRequestsBytes = 128 << 20;
constexpr std::int64_t kLeastDesktopRam = std::int64_t{2} << 30;

/// Returns the host memory for decoding the largest image, and for the embeddings that wait for prefill.
std::int64_t image_bytes(const model::TowerShape& shape, const model::Capacity& capacity) {
  const std::int64_t rows = std::min(
      capacity.context, MultimodalInputs::kReach + capacity.chunk + 2 * model::TowerShape::kMostTokens);
  return std::max(model::VisionTower::host_bytes(shape), std::int64_t{6} * Image::kMaxPixels) +
         quant::bytes_of(quant::Type::F32, rows * shape.output_width);
}

}  // namespace

std::vector<int> halvings(int first, bool is_fixed, int least) {
  std::vector<int> values{first};
  while (!is_fixed && values.back() > least)
    values.push_back(static_cast<int>(std::bit_ceil(unsigned(values.back())) / 2));
  return values;
}

std::int64_t chunk_workspace(const model::ModelConfig& config, const model::Capacity& capacity, int chunks,
                             std::int64_t weight_bytes) {
  const int image_tokens = std::min(model::TowerShape::kMostTokens, capacity.context);
  return std::max(
      model::Workspace(config, {capacity.chunk, chunks, capacity.context}, nullptr).bytes + weight_bytes,
      config.tower ? model::VisionTower::workspace_bytes(*config.tower, image_tokens) : 0);
}

WeightSizes WeightSizes::of(const model::Weights& weights, const model::ModelConfig& config) {
  return {weights.bytes() - weights.expert_bytes() - weights.mtp_expert_bytes(),
          ExpertShape::of(weights.experts(), config.feed_forward.used),
          weights.table_bytes(),
          weights.embedding_bytes(),
          weights.conversion_bytes(),
          ExpertShape::of(weights.mtp_experts(), config.mtp ? config.mtp->feed_forward.used : 0),
          SublayerSizes::of(sublayers_of(weights.tensors()))};
}

std::vector<Home> MemoryBudget::homes() const {
  if (weights.experts.keys() == 0) return {Home::kDevice};
  if (device.is_host)
    return settings.ram > 0 ? std::vector{Home::kDevice, Home::kMapped} : std::vector{Home::kDevice};
  if (settings.expert_cache.value_or(weights.experts.keys()) < weights.experts.keys()) return {Home::kCached};
  return {Home::kDevice, Home::kCached};
}

Plan MemoryBudget::least(Home home, int context, int chunk, int sequences, int pages) const {
  Plan plan{
      .capacity = {.sequences = std::max(sequences, settings.parallel),
                   .context = context,
                   .chunk = std::min(chunk, context),
                   .kv_format = kv_format_of(settings, config, !device.is_host).value_or(device.kv_format),
                   .hc_q8 = settings.hc_q8,
                   .shared_pages = std::max(pages, model::pages_for(context))},
      .placement = {.home = home},
      .threads = device.threads,
      .file = {.tables = weights.tables},
      .vram_limit = device.is_host ? 0 : std::max<std::int64_t>(capped(device.vram, settings.vram), 1),
      .ram_limit = capped(device.ram.total, settings.ram)};
  const model::MemoryFootprint footprint = footprint_of(plan);
  const bool is_cached = home == Home::kCached;
  auto& parts = plan.device;
  parts = {.driver = device.is_host ? 0 : kDriverBytes,
           .dense = weights.dense + (is_cached ? MtpOffloader::device_bytes(weights.mtp_shape, 0)
                                               : weights.mtp_shape.layer_bytes(weights.mtp_shape.layers())),
           .experts = home == Home::kDevice ? weights.experts.layer_bytes(weights.experts.layers()) : 0,
           .state = footprint.fixed + (is_cached ? 1 : plan.capacity.sequences) * footprint.slot,
           .kv = footprint.page * plan.capacity.pages(),
           .workspace = chunk_workspace(config, plan.capacity)};
  plan.host.program = (device.is_host ? kProgramBytes : kGpuProgramBytes) + footprint.inputs +
                      footprint.logits + weights.conversion +
                      (settings.cache_folder.empty() ? 0 : 2 * DiskCache::kBatchBytes);
  if (config.tower) plan.host.program += image_bytes(*config.tower, plan.capacity);
  plan.host.prompt_cache = least_prompt_cache(settings, footprint);

  if (is_cached) {
    parts.workspace += PrefillLoader::buffer_bytes(weights.experts, plan.capacity.chunk);
    plan.host.program += Offloader::host_bytes(weights.experts, config.hidden_size, plan.capacity) +
                         MtpOffloader::host_bytes(weights.mtp_shape, config.hidden_size, plan.capacity);
  }
  if (home == Home::kMapped) parts.experts = weights.experts.experts * weights.experts.largest_blob();
  if (device.is_host && settings.ram == 0) {
    // The system keeps as much of the mapped file as it has room for.
    plan.file.experts = std::exchange(parts.experts, 0);
    plan.file.dense = std::exchange(parts.dense, 0);
  }
  parts.pool = parts.kv + parts.workspace + (is_cached ? pool_extras(plan) : 0);
  return plan;
}

Plan MemoryBudget::offloading(Plan plan, int sublayers, int chunks) const {
  const std::int64_t layer_bytes = weights.sublayers.layer_bytes(sublayers);
  plan.placement.sublayers.offloaded = sublayers;
  plan.file.dense = weights.sublayers.total_bytes(sublayers);
  plan.device.dense -= plan.file.dense;
  plan.device.workspace = chunk_workspace(config, plan.capacity, chunks, layer_bytes);
  plan.device.pool = plan.device.kv + plan.device.workspace;
  // A layer that is read from the file is resident while it runs.
  plan.host.program += DenseOffloader::host_bytes(config, plan.capacity) + layer_bytes;
  return plan;
}

Plan MemoryBudget::smallest(int context, int chunk) const {
  Plan plan = least(homes().back(), context, chunk);
  if (!can_offload_sublayers() || plan.vram() <= plan.vram_limit) return plan;
  return offloading(std::move(plan), weights.sublayers.count(), 1);
}

model::MemoryFootprint MemoryBudget::footprint_of(const Plan& plan) const {
  return model::footprint(config, plan.capacity, plan.capacity.kv_format.value_or(device.kv_format));
}

std::int64_t MemoryBudget::pool_extras(const Plan& plan) const {
  return (plan.capacity.sequences - 1) * footprint_of(plan).slot + weights.experts.spare_bytes();
}

std::int64_t MemoryBudget::free_ram(const Plan& plan) const {
  const std::int64_t for_desktop = std::max(kLeastDesktopRam, device.ram.total / 16);
  const std::int64_t mapped = plan.file.dense > 0 ? plan.file.dense + plan.file.experts : 0;
  const std::int64_t for_requests = device.is_host && settings.ram > 0 ? kLargestRequestsBytes : 0;
  return std::min(plan.ram_limit - for_requests, device.ram.available - for_desktop - mapped) - plan.ram();
}

}  // namespace varve::engine
