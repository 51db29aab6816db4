// Searches for the best plan that fits. budget.cpp counts the memory of each candidate.
#include "engine/planner/plan.h"

#include <algorithm>
#include <format>

#include "base/sizes.h"
#include "engine/offload/prefill_loader.h"
#include "engine/planner/budget.h"
#include "engine/planner/cpu_layers.h"
#include "engine/planner/prompt_cache_size.h"
#include "engine/planner/refusal.h"
#include "engine/planner/settings.h"
#include "model/memory/lookahead_memory.h"
#include "model/memory/workspace.h"

namespace varve::engine {
namespace {

using Home = Placement::Home;

constexpr int kHostPrefill = 512;
constexpr int kGpuPrefill = 4096;

/// Makes room for a larger batch: more sequences, and KV pages for them. It takes only memory that a lone
/// request has no use for, or that the expert cache gets back while it is idle.
void add_sequences(const MemoryBudget& budget, Plan& plan, int most_pages) {
  const auto with = [&](int sequences, int pages) {
    return budget.least(plan.placement.home, plan.capacity.context, plan.capacity.chunk, sequences, pages);
  };
  if (plan.placement.home == Home::kMapped) return;
  while (plan.capacity.sequences < wanted_parallel(budget.settings) &&
         with(plan.capacity.sequences + 1, 0).fits())
    plan = with(plan.capacity.sequences + 1, 0);
  const std::int64_t room = budget.device.is_host ? budget.free_ram(plan) : plan.vram_limit - plan.vram();
  const int pages = plan.capacity.pages();
  // A stage may have no attention, and so no bytes in a page.
  const auto more =
      std::min<std::int64_t>({room / 2 / std::max<std::int64_t>(budget.footprint_of(plan).page, 1),
                              std::int64_t{pages} * (plan.capacity.sequences - 1), most_pages - pages});
  plan = with(plan.capacity.sequences, pages + static_cast<int>(std::max<std::int64_t>(more, 0)));
}

/// The MTP block runs about twice in a step, so it may have a larger share of its experts than a layer has.
int take_mtp_slots(const ExpertShape& shape, Plan& plan) {
  const std::int64_t unused = std::max<std::int64_t>(plan.vram_limit - plan.vram(), 0);
  const int slots = std::min(ceil_div(shape.experts, 5),
                             shape.slots_within(std::min(unused, (plan.device.pool + unused) / 20)));
  plan.device.dense += shape.slot_bytes(slots);
  return slots;
}

void size_expert_cache(const MemoryBudget& budget, Plan& plan) {
  const int mtp_slots = take_mtp_slots(budget.weights.mtp_shape, plan);
  const ExpertShape& shape = budget.weights.experts;
  const int wanted = std::min(budget.settings.expert_cache.value_or(shape.keys()), shape.keys());
  const model::Capacity& capacity = plan.capacity;
  const int chunks = std::min(kMaxBatchChunks, ceil_div(capacity.context, capacity.chunk));
  const std::int64_t longest_batch =
      model::Workspace(budget.config, {capacity.chunk, chunks, capacity.context}, nullptr).bytes +
      2 * PrefillLoader::buffer_bytes(shape, chunks * capacity.chunk);
  const std::int64_t unshared = plan.device.kv + shape.slot_bytes(wanted) +
                                std::max(longest_batch, plan.device.workspace) + budget.pool_extras(plan);
  const std::int64_t room =
      plan.device.pool + (plan.vram_limit - plan.vram()) / ops::kOffsetBytes * ops::kOffsetBytes;
  plan.device.pool = std::min(unshared, room);

  const int slots = std::min(wanted, shape.slots_within(plan.device.pool - shape.spare_bytes()));
  plan.device.cache = shape.slot_bytes(slots);
  plan.placement = {.home = Home::kCached,
                    .pool_bytes = plan.device.pool + budget.footprint_of(plan).slot,
                    .slots = slots,
                    .mtp_slots = mtp_slots,
                    .per_layer = budget.settings.expert_cache_per_layer,
                    .cpu_share = budget.settings.cpu_share};
  if (budget.settings.expert_cache && slots < wanted) {
    plan.notes.push_back(std::format("--expert-cache {} does not fit, so the cache holds {} experts",
                                     *budget.settings.expert_cache, slots));
  }
}

/// Keeps as many layers' experts in RAM as fit, and notes what reading the others from disk costs.
void keep_experts_in_ram(const MemoryBudget& budget, Plan& plan) {
  const ExpertShape& shape = budget.weights.experts;
  const std::int64_t room = budget.free_ram(plan);
  int& layers = plan.placement.layers_in_ram;
  while (layers < shape.layers() && shape.layer_bytes(layers + 1) <= room) ++layers;
  plan.host.experts = shape.layer_bytes(layers);
  plan.file.experts = shape.layer_bytes(shape.layers()) - plan.host.experts;
  if (plan.file.experts == 0) return;

  const double uncached = 1 - static_cast<double>(plan.placement.slots) / shape.keys();
  const double batch_seconds = uncached * static_cast<double>(plan.file.experts) / kDiskBytesPerSecond;
  plan.notes.push_back(std::format(
      "{} GiB of experts do not fit in RAM, and are read from the file. On a disk of 2 GB/s that adds up "
      "to {:.3g} s to each prefill batch, and {:.3g} ms to a token",
      gibibytes(plan.file.experts), batch_seconds, 1e3 * batch_seconds * shape.used / shape.experts));
  if (budget.device.is_wsl && budget.settings.ram == 0) {
    plan.notes.emplace_back(
        "WSL2 has half of the PC's RAM by default. To give it more, raise `memory` under [wsl2] in "
        "%UserProfile%\\.wslconfig, and run `wsl --shutdown`");
  }
}

/// It gains less than the prompt cache does, so it takes only RAM that is left over.
void add_lookahead(const MemoryBudget& budget, Plan& plan) {
  const model::ModelConfig& config = budget.config;
  const std::int64_t bytes =
      model::LookaheadMemory(config, plan.capacity, budget.weights.embeddings, nullptr).bytes;
  plan.placement.looks_ahead = !budget.device.is_host && plan.placement.home == Home::kDevice &&
                               config.is_first() && config.is_last() && bytes <= plan.spare_ram;
  if (!plan.placement.looks_ahead) return;
  plan.host.program += bytes;
  plan.spare_ram -= bytes;
}

void spend_the_rest(const MemoryBudget& budget, Plan& plan) {
  if (!budget.device.note.empty()) plan.notes.push_back(budget.device.note);
  if (plan.placement.home == Home::kCached) size_expert_cache(budget, plan);
  if (plan.placement.home != Home::kDevice) keep_experts_in_ram(budget, plan);
  plan.spare_ram = std::max<std::int64_t>(budget.free_ram(plan), 0);
  size_prompt_cache(plan, budget.settings, budget.footprint_of(plan));
  add_lookahead(budget, plan);
  note_context(plan, budget.settings, budget.config);
}

}  // namespace

std::vector<int> contexts_to_try(const Settings& settings, const model::ModelConfig& config) {
  return halvings(wanted_context(settings, config), settings.context > 0, kLeastContext);
}

void note_context(Plan& plan, const Settings& settings, const model::ModelConfig& config) {
  if (const int wanted = wanted_context(settings, config); plan.capacity.context < wanted)
    plan.notes.push_back(
        std::format("the context is {} tokens, since {} do not fit", plan.capacity.context, wanted));
}

/// The order of the loops gives up prefill speed first, then decode speed, and context last.
std::optional<Plan> try_plan(const model::ModelConfig& config, const WeightSizes& weights,
                             const Settings& settings, const DeviceInfo& device, int most_pages) {
  const MemoryBudget budget{config, weights, settings, device};
  const bool is_chunk_fixed = settings.prefill > 0;
  const int default_chunk = device.is_host ? kHostPrefill : kGpuPrefill;
  for (const int context : contexts_to_try(settings, config)) {
    for (const Home home : budget.homes()) {
      for (const int chunk :
           halvings(is_chunk_fixed ? settings.prefill : default_chunk, is_chunk_fixed, kLeastPrefill)) {
        Plan plan = budget.least(home, context, chunk);
        if (!plan.fits()) continue;
        add_sequences(budget, plan, most_pages);
        spend_the_rest(budget, plan);
        return plan;
      }
    }
  }
  return try_cpu_layers(budget);
}

Plan plan_memory(const model::ModelConfig& config, const WeightSizes& weights, const Settings& settings,
                 const DeviceInfo& device) {
  if (std::optional<Plan> plan = try_plan(config, weights, settings, device)) return *std::move(plan);
  throw does_not_fit({config, weights, settings, device});
}

}  // namespace varve::engine
