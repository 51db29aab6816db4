// The constants are fitted to the runs of docs/performance.md.
#include "engine/planner/speed.h"

#include <algorithm>
#include <cmath>

#include "model/profile/cost.h"

namespace varve::engine {
namespace {

/// What a decode kernel takes beyond its bytes.
constexpr double kLaunchSeconds = 3.3e-6;
/// A download, a wait and an upload around a product on the CPU. No run has measured this one.
constexpr double kRoundTripSeconds = 50e-6;
/// The CPU's decode reaches this share of a plain read loop.
constexpr double kCpuEfficiency = 0.88;
/// A layer's few misses cannot keep both the CPU and PCIe busy throughout.
constexpr double kMissEfficiency = 0.7;
/// The cache holds the busiest experts, so the miss rate is the uncached share to this power.
constexpr double kMissExponent = 3.5;

constexpr int kExpertCacheLaunches = 4;
constexpr int kHeadLaunches = 4;

int layer_launches(const model::ModelConfig& config, model::LayerKind kind) {
  const int norms = config.has_hyper_connections() ? 4 : 2;
  const int mixer = kind == model::LayerKind::kDeltaNet         ? 3
                    : kind == model::LayerKind::kDenseAttention ? 5
                                                                : 7;
  return norms + mixer + (config.feed_forward.experts > 0 ? 5 : 2);
}

/// Returns the share of a layer's experts that rows read, if each routes on its own.
double share_picked(const ExpertShape& shape, double rows) {
  return shape.experts > 0 ? 1 - std::pow(1 - static_cast<double>(shape.used) / shape.experts, rows) : 0;
}

/// Returns the share of the weights in the file that the system's file cache has no room for.
double share_on_disk(const StagePlan& stage) {
  const std::int64_t in_file = stage.plan.file.dense + stage.plan.file.experts;
  const std::int64_t room =
      std::clamp<std::int64_t>(stage.device.ram.available - stage.plan.ram(), 0, in_file);
  return in_file > 0 ? static_cast<double>(in_file - room) / static_cast<double>(in_file) : 0;
}

double seconds_at(double bytes, double rate) { return bytes > 0 ? bytes / rate : 0; }

}  // namespace

DecodeBytes DecodeBytes::of(const gguf::ModelFile& file, const StagePlan& stage, int position) {
  const model::ModelConfig& config = stage.config;
  const model::Capacity& capacity = stage.plan.capacity;
  const model::Weights weights(file, config, capacity.hc_q8);
  DecodeBytes bytes{.sizes = WeightSizes::of(weights, config)};
  const double one_row = model::weight_bytes(config, weights, 1).total();
  bytes.dense = one_row - share_picked(bytes.sizes.experts, 1) * static_cast<double>(weights.expert_bytes());
  bytes.state =
      model::bytes_per_decode_token(config, weights, capacity.kv_format.value(), position).total() - one_row;
  if (!config.mtp) return bytes;

  model::ModelConfig plain = config;
  plain.mtp.reset();
  const std::int64_t block = weights.bytes() - model::Weights(file, plain, capacity.hc_q8).bytes();
  const std::int64_t head = weights.tensors().mtp.head.present() ? 0 : weights.tensors().head.bytes();
  bytes.draft_head = static_cast<double>(head + weights.tensors().mtp.head.bytes());
  const model::FeedForwardShape& feed = config.mtp->feed_forward;
  bytes.draft = static_cast<double>(block - weights.mtp_expert_bytes() + head);
  bytes.draft_experts =
      static_cast<double>(weights.mtp_expert_bytes()) * feed.used / std::max(feed.experts, 1);
  return bytes;
}

StepWork step_work(const StagePlan& stage, const DecodeBytes& bytes, const StepShape& shape) {
  const auto& [device, config, plan] = stage;
  const ExpertShape& experts = bytes.sizes.experts;
  const bool is_cached = plan.placement.home == Placement::Home::kCached;
  const int layers = static_cast<int>(config.layers.size());
  const double drafts = config.mtp ? shape.drafts : 0;

  const double picked = is_cached && shape.experts
                            ? *shape.experts / experts.keys()
                            : share_picked(experts, shape.sequences * (1 + shape.drafts));
  double missed = 1;
  if (is_cached) {
    const double uncached = 1 - static_cast<double>(plan.placement.slots) / experts.keys();
    missed = shape.hit_rate ? 1 - *shape.hit_rate : std::pow(uncached, kMissExponent);
  }
  const double routed = picked * static_cast<double>(experts.layer_bytes(experts.layers()));
  const double draft_experts = drafts * shape.sequences * bytes.draft_experts;
  const double draft = bytes.draft - (1 - shape.draft_head_share) * bytes.draft_head;
  const double all = bytes.dense + shape.sequences * bytes.state + routed + drafts * draft + draft_experts;

  StepWork work{.disk_bytes =
                    share_on_disk(stage) * (static_cast<double>(plan.file.dense) +
                                            picked * missed * static_cast<double>(plan.file.experts))};
  if (device.is_host) {
    work.cpu_bytes = all;
    return work;
  }
  const int offloaded = plan.placement.sublayers.offloaded;
  work.cpu_bytes = static_cast<double>(bytes.sizes.sublayers.total_bytes(offloaded));
  // A mixer has one product before its attention or delta net, and one after.
  work.round_trips = offloaded + std::max(offloaded - layers, 0);
  const double mtp_uncached =
      1 - static_cast<double>(plan.placement.mtp_slots) / std::max(bytes.sizes.mtp_shape.experts, 1);
  work.missed_bytes = is_cached ? missed * routed + std::pow(mtp_uncached, kMissExponent) * draft_experts : 0;
  work.gpu_bytes = all - work.cpu_bytes - work.missed_bytes;

  work.launches = config.is_last() ? kHeadLaunches : 0;
  for (const model::LayerKind kind : config.layers)
    work.launches += layer_launches(config, kind) + (is_cached ? kExpertCacheLaunches : 0);
  if (config.mtp)
    work.launches += drafts * (layer_launches(config, config.mtp->kind) + 2 * kHeadLaunches +
                               (is_cached ? kExpertCacheLaunches : 0));
  return work;
}

StepSeconds step_seconds(const StepWork& work, const Bandwidths& bandwidths) {
  return {.gpu = seconds_at(work.gpu_bytes, bandwidths.gpu),
          .launches = work.launches * kLaunchSeconds + work.round_trips * kRoundTripSeconds,
          .host = seconds_at(work.cpu_bytes, kCpuEfficiency * bandwidths.ram) +
                  seconds_at(work.missed_bytes, kMissEfficiency * (bandwidths.ram + bandwidths.pcie)),
          .disk = work.disk_bytes / kDiskBytesPerSecond};
}

}  // namespace varve::engine
