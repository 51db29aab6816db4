#include "engine/loader.h"

#include <algorithm>
#include <format>
#include <limits>
#include <map>

#include "engine/executor/gpu_check.h"
#include "engine/executor/remote/remote_worker.h"
#include "engine/executor/warm_start.h"
#include "engine/kv/disk_cache.h"
#include "engine/planner/settings.h"
#include "engine/sidecars/mtp_file.h"
#include "engine/sidecars/sidecars.h"
#include "ops/pinning.h"

namespace varve::engine {
namespace {

/// This process's come first.
std::vector<DeviceInfo> all_device_infos(const gguf::ModelFile& file, std::span<const Device> devices) {
  const bool are_alike = std::ranges::all_of(devices, [&](const Device& device) {
    return device.backend->description() == devices[0].backend->description();
  });
  std::vector<DeviceInfo> infos = device_infos_of(devices, !are_alike || !other_hosts().empty());
  for (int number = 1; RemoteWorker& host : other_hosts()) {
    for (DeviceInfo& info : host.describe_devices(file)) {
      if (info.is_host != infos[0].is_host || info.kv_format != infos[0].kv_format) {
        throw Error(std::format("{} and {} cannot share a model", infos[0].description, info.description),
                    "give every rank a GPU, or every rank --device cpu");
      }
      info.host = number;
      infos.push_back(std::move(info));
    }
    ++number;
  }
  return infos;
}

std::int64_t vram_of(const Choice& choice) {
  std::int64_t bytes = 0;
  for (const StagePlan& stage : choice.stages) bytes += stage.plan.vram();
  return bytes;
}

std::int64_t loaded_bytes(const gguf::ModelFile& file, const StagePlan& stage) {
  const model::Weights weights(file, stage.config, stage.plan.capacity.hc_q8);
  const bool is_resident = stage.plan.placement.home == Placement::Home::kDevice;
  if (stage.plan.placement.sublayers.offloaded > 0) return weights.bytes() - stage.plan.file.dense;
  return weights.bytes() + (is_resident ? 0 : stage.plan.host.experts - weights.expert_bytes());
}

/// Each stage's offloaded weights leave room for all that its host pins after them.
std::vector<StageLayout> lay_out(const gguf::ModelFile& file, const Choice& choice,
                                 const Settings& settings) {
  std::vector<StageLayout> layouts;
  layouts.reserve(choice.stages.size());
  for (const StagePlan& stage : choice.stages)
    layouts.emplace_back(file, stage.config, stage.plan.capacity, stage.plan.placement);

  const model::MemoryFootprint& first = layouts[0].footprint;
  std::map<int, std::int64_t> later{
      {0, first.inputs + first.logits + (settings.cache_folder.empty() ? 0 : 2 * DiskCache::kBatchBytes)}};
  for (auto index = std::ssize(layouts) - 1; index >= 0; --index) {
    StageLayout& layout = layouts[index];
    const int host = choice.stages[index].device.host;
    if (host > 0) later[host] += 2 * layout.transfer_bytes();
    if (!layout.streams_weights()) continue;
    layout.placement.pinned_later = later[host] + ops::kPinHeadroom;
    later[host] +=
        layout.caches_experts()
            ? Offloader::host_bytes(layout.experts, layout.config.hidden_size, layout.capacity) +
                  MtpOffloader::host_bytes(layout.mtp_experts, layout.config.hidden_size, layout.capacity)
            : DenseOffloader::host_bytes(layout.config, layout.capacity);
  }
  return layouts;
}

/// A small cache fills within a reply's first tokens. With experts on disk, a sample would take too long.
bool wants_warm_start(ModelRunner& runner) {
  constexpr std::int64_t kLeastCacheBytes = std::int64_t{1} << 30;
  Offloader* offloader = runner.offloader();
  if (offloader == nullptr || !offloader->ranking().is_uniform() || runner.capacity().chunk == 1)
    return false;
  const Placement& placement = runner.pipeline()[0].layout().placement;
  return offloader->shape().slot_bytes(placement.slots) >= kLeastCacheBytes &&
         placement.layers_in_ram == offloader->shape().layers();
}

std::unique_ptr<ModelRunner> load_stages(const gguf::ModelFile& file, const Choice& choice,
                                         const Settings& settings, std::span<Device> devices,
                                         FunctionRef<void(const Event&)> on_event) {
  const auto note = [&](const std::string& text) { on_event({.kind = Event::Kind::kNote, .text = text}); };
  for (const Sidecar& sidecar : sidecars_in_use(file, choice.config))
    on_event({.kind = Event::Kind::kFile, .text = sidecar.description()});
  const std::vector<StageLayout> layouts = lay_out(file, choice, settings);
  for (std::size_t index = 0; index < devices.size(); ++index)
    check_gpu(devices[index], file, layouts[index]);

  std::vector<std::unique_ptr<Stage>> stages;
  std::int64_t total = 0;
  for (const StagePlan& stage : choice.stages) {
    if (const int first = stage.config.earlier_layers; choice.stages.size() > 1)
      note(std::format("layers {} to {} go to {}", first, first + std::ssize(stage.config.layers) - 1,
                       stage.device.description));
    std::ranges::for_each(stage.plan.notes, note);
    // The other hosts load meanwhile.
    stages.push_back(stage.device.host > 0 ? other_hosts()[stage.device.host - 1].load(layouts[stages.size()])
                                           : nullptr);
    if (stage.device.host == 0) total += loaded_bytes(file, stage);
  }

  std::int64_t done = 0;
  const auto progress = [&](std::int64_t more) {
    on_event({.kind = Event::Kind::kLoading, .done = std::min(done + more, total), .total = total});
  };
  progress(0);
  for (std::size_t index = 0; index < devices.size(); ++index) {
    auto loaded =
        std::make_unique<LocalStage>(file, layouts[index], devices[index], settings.ranking_folder, progress);
    std::ranges::for_each(loaded->notes, note);
    stages[index] = std::move(loaded);
    done += loaded_bytes(file, choice.stages[index]);
  }
  auto runner = std::make_unique<ModelRunner>(file, choice.config, std::move(stages));
  runner->pipeline().finish();
  if (wants_warm_start(*runner)) warm_expert_caches(*runner, [&] { progress(0); });
  progress(0);
  return runner;
}

}  // namespace

Choice choose_plan(const gguf::ModelFile& file, const model::ModelConfig& config, const Settings& settings,
                   std::span<const DeviceInfo> infos) {
  const auto plan_for = [&](const model::ModelConfig& chosen) {
    return Choice{chosen, split_layers(file, chosen, settings, infos)};
  };
  std::vector<std::string> notes;
  model::ModelConfig drafting = config;
  drafting.mtp = choose_mtp_block(file, config, settings, notes);
  if (settings.mtp) return plan_for(drafting);

  Choice plain = plan_for(config);
  if (drafting.mtp) {
    const auto merits = [](const Choice& choice) {
      bool is_resident = true;
      int layers_on_disk = 0;
      for (const auto& [info, part, plan] : choice.stages) {
        if (plan.placement.sublayers.offloaded > 0) is_resident = false;
        if (plan.placement.home == Placement::Home::kDevice) continue;
        is_resident = false;
        layers_on_disk += static_cast<int>(part.layers.size()) - plan.placement.layers_in_ram;
      }
      return std::tuple(choice.stages[0].plan.capacity.context, is_resident, layers_on_disk);
    };
    try {
      if (Choice choice = plan_for(drafting); merits(choice) == merits(plain)) return choice;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kOutOfMemory) throw;
    }
    notes.emplace_back(
        "the MTP block is left out, to make room for the model. Name its file with --mtp to keep it");
  }
  std::ranges::copy(notes, std::back_inserter(plain.stages[0].plan.notes));
  return plain;
}

PreviewDevices preview_devices(const gguf::ModelFile& file, const Settings& settings) {
  using Kind = DeviceChoice::Kind;
  const std::vector<DeviceChoice> choices = DeviceChoice::parse_list(settings.device);
  if (settings.vram == 0 || choices[0].kind == Kind::kCpu || choices[0].kind == Kind::kReference ||
      resolved({}).kind != Kind::kCpu) {
    PreviewDevices opened{open_devices(choices, settings.threads)};
    opened.infos = all_device_infos(file, opened.devices);
    return opened;
  }

  const DeviceInfo host = device_info_of(open_device({Kind::kCpu}, settings.threads));
  std::vector<DeviceInfo> gpus;
  gpus.reserve(choices.size());
  for (const DeviceChoice& choice : choices) {
    gpus.push_back({.description = choices.size() == 1 ? "a GPU" : std::format("GPU {}", choice.index),
                    .vram = std::numeric_limits<std::int64_t>::max(),
                    .ram = settings.ram > 0 ? platform::HostMemory{settings.ram, settings.ram} : host.ram,
                    .threads = host.threads});
  }
  return {.infos = std::move(gpus)};
}

Choice preview_plan(const gguf::ModelFile& file, const model::ModelConfig& config, const Settings& settings) {
  check_settings(settings, config, file.name());
  return choose_plan(file, config, settings, preview_devices(file, settings).infos);
}

Loaded load_model(const gguf::ModelFile& file, const model::ModelConfig& config, const Settings& settings,
                  std::span<Device> devices, FunctionRef<void(const Event&)> on_event) {
  for (Choice choice = choose_plan(file, config, settings, all_device_infos(file, devices));;) {
    try {
      return {choice, choice.stages[0].plan, load_stages(file, choice, settings, devices, on_event)};
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::kOutOfMemory) throw;
      const std::int64_t tried = vram_of(choice);
      choice = choose_plan(file, config, settings, all_device_infos(file, devices));
      if (vram_of(choice) >= tried) throw;
      const std::string text = std::format(
          "another program took memory on the GPU, so Varve plans again with {} MiB", vram_of(choice) >> 20);
      on_event({.kind = Event::Kind::kNote, .text = text});
    }
  }
}

std::string describe_devices(std::span<const Device> devices) {
  std::string text;
  for (const Device& device : devices) text += (text.empty() ? "" : " and ") + device.description();
  return other_hosts().empty() ? text
                               : std::format("{}, the first of {} ranks", text, other_hosts().size() + 1);
}

}  // namespace varve::engine
