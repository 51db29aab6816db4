#include "engine/plan.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <format>
#include <map>
#include <string_view>

#include "base/printable.h"

namespace varve::engine {
namespace {

constexpr int kDefaultContext = 32768;
constexpr int kHostPrefill = 512;
constexpr int kCardPrefill = 4096;
constexpr int kMaxPrefill = 32768;

// A back end's own scratch grows with the rows of a step: 1.25 GiB in all at kCardPrefill.
constexpr std::int64_t kFixedScratch = std::int64_t{256} << 20;
constexpr std::int64_t kScratchPerRow = std::int64_t{256} << 10;

// A refusal suggests nothing smaller than these.
constexpr int kLeastUsefulContext = 1024;
constexpr int kLeastUsefulPrefill = 256;

void require_range(std::string_view flag, int value, int highest) {
  if (value >= 0 && value <= highest) return;
  throw Error(std::format("{} cannot be {}", flag, value),
              std::format("give a number from 1 to {}, or leave it out", highest));
}

std::optional<ops::KvFormat> kv_format_of(const Settings& settings, const model::Geometry& geometry) {
  using enum ops::KvFormat;
  static const std::map<std::string, ops::KvFormat> formats{{"f16", kF16},   {"fp16", kF16}, {"int8", kInt8},
                                                            {"k8v4", kK8V4}, {"q4", kQ4},    {"q4_0", kQ4}};
  if (settings.kv.empty()) return std::nullopt;
  std::string name = settings.kv;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto format = formats.find(name);
  if (format == formats.end()) {
    throw Error(std::format("there is no KV format called \"{}\"", printable(settings.kv, 60)),
                "give --kv one of f16, int8, k8v4 and q4");
  }
  const int width = geometry.attention.head_width;
  if (format->second != kF16 && (width < ops::kInt8Group || !std::has_single_bit(unsigned(width)))) {
    throw Error(
        std::format("--kv {} needs a power of two of channels in a head, 64 or more, and this model has {}",
                    name, width),
        "use --kv f16");
  }
  return format->second;
}

std::string gibibytes(std::int64_t bytes) {
  return std::format("{:.2f}", static_cast<double>(bytes) / 0x1p30);
}

class Planner {
 public:
  Planner(const model::Geometry& geometry, std::int64_t weight_bytes, const DeviceFacts& device)
      : geometry_(&geometry), weight_bytes_(device.is_host ? 0 : weight_bytes), device_(&device) {}

  [[nodiscard]] Plan plan(model::Capacity capacity) const {
    capacity.chunk = std::min(capacity.chunk, capacity.context);
    return {
        .capacity = capacity,
        .weights = weight_bytes_,
        .footprint = model::footprint(*geometry_, capacity, capacity.kv_format.value_or(device_->kv_format)),
        .scratch = kFixedScratch + kScratchPerRow * capacity.rows()};
  }

  /// The host's free memory is mostly lent to the page cache, which gives it back.
  [[nodiscard]] std::int64_t available() const {
    return device_->is_host ? device_->memory.total_bytes : device_->memory.free_bytes;
  }

  [[nodiscard]] bool fits(const model::Capacity& capacity) const {
    return plan(capacity).bytes() <= available();
  }

  /// Gives up speed on prompts before it gives up context.
  [[nodiscard]] std::string remedy(const model::Capacity& wanted) const {
    const auto next_lower = [](int count) { return static_cast<int>(std::bit_ceil(unsigned(count)) / 2); };
    const int least_context = std::min(wanted.context, kLeastUsefulContext);
    const int least_chunk = std::min(wanted.chunk, kLeastUsefulPrefill);
    for (int context = wanted.context; context >= least_context; context = next_lower(context)) {
      for (int chunk = std::min(wanted.chunk, context); chunk >= least_chunk; chunk = next_lower(chunk)) {
        if (fits({wanted.sequences, context, chunk, wanted.kv_format})) {
          return std::format("try --context {} --prefill {}", context, chunk);
        }
      }
    }
    return device_->is_host ? "use a smaller model" : "use a smaller quantisation, or --device cpu";
  }

 private:
  const model::Geometry* geometry_;
  std::int64_t weight_bytes_;
  const DeviceFacts* device_;
};

}  // namespace

Settings checked_settings(Settings settings, const model::Geometry& geometry, const std::string& file_name) {
  require_range("--threads", settings.threads, ThreadPool::kMaxThreads);
  require_range("--prefill", settings.prefill, kMaxPrefill);
  kv_format_of(settings, geometry);
  if (settings.context > geometry.max_context) {
    throw Error(std::format("a context of {} tokens is more than the {} that {} reaches", settings.context,
                            geometry.max_context, file_name),
                std::format("use --context {} or less, or a file converted with {}", geometry.max_context,
                            geometry.rope.yarn.factor > 1 ? "a larger YaRN factor" : "YaRN"));
  }
  require_range("--context", settings.context, geometry.max_context);
  if (settings.context == 0) settings.context = std::min(geometry.max_context, kDefaultContext);
  return settings;
}

Plan plan_memory(const model::Geometry& geometry, std::int64_t weight_bytes, const Settings& settings,
                 int sequences, const DeviceFacts& device) {
  const int default_prefill = device.is_host ? kHostPrefill : kCardPrefill;
  const Planner planner(geometry, weight_bytes, device);
  const Plan plan = planner.plan({.sequences = sequences,
                                  .context = settings.context,
                                  .chunk = settings.prefill > 0 ? settings.prefill : default_prefill,
                                  .kv_format = kv_format_of(settings, geometry),
                                  .hc_q8 = settings.hc_q8});
  if (plan.bytes() <= planner.available()) return plan;

  throw Error(
      std::format("the model does not fit on {} with a context of {} tokens\n"
                  "  it needs {} GiB and has {}: {} weights + {} KV cache + {} state + {} scratch",
                  device.description, settings.context, gibibytes(plan.bytes()),
                  gibibytes(planner.available()), gibibytes(plan.weights), gibibytes(plan.footprint.pages),
                  gibibytes(plan.footprint.slots), gibibytes(plan.footprint.activations + plan.scratch)),
      planner.remedy(plan.capacity), Error::Kind::kOutOfMemory);
}

}  // namespace varve::engine
