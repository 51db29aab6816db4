// From settings to a plan for the devices as they are, and from that to a loaded model. Beside the devices
// that they are given, these use those of `other_hosts()`.
#pragma once

#include <memory>
#include <span>

#include "engine/executor/model_runner.h"
#include "engine/planner/device_info.h"
#include "engine/planner/split.h"
#include "varve/request.h"

namespace varve::engine {

/// A plan for each stage, and the model that they are for.
struct Choice {
  model::ModelConfig config;  ///< With the MTP block, if one is to run.
  std::vector<StagePlan> stages;
};

/// Takes checked settings. A MTP block that was not asked for is left out where it would cost context, or
/// room for experts in RAM.
Choice choose_plan(const gguf::ModelFile& file, const model::ModelConfig& config, const Settings& settings,
                   std::span<const DeviceInfo> infos);

struct PreviewDevices {
  std::vector<Device> devices;  ///< This process's. It is empty if the infos are for another machine.
  std::vector<DeviceInfo> infos;
};

/// Takes checked settings. Where there is no GPU, a cap on VRAM stands for GPUs of that size, and a cap on
/// RAM then stands for the machine's.
PreviewDevices preview_devices(const gguf::ModelFile& file, const Settings& settings);

/// The plan that loading would follow, on the `preview_devices`.
Choice preview_plan(const gguf::ModelFile& file, const model::ModelConfig& config, const Settings& settings);

struct Loaded {
  Choice choice;
  Plan plan;  ///< The first stage's.
  std::unique_ptr<ModelRunner> runner;
};

/// Takes checked settings, and refuses a GPU that fails `check_gpu`. If a GPU turns out to have less room
/// than it had, plans again. `on_event` gets kLoading and kNote, and may throw to stop.
Loaded load_model(const gguf::ModelFile& file, const model::ModelConfig& config, const Settings& settings,
                  std::span<Device> devices, FunctionRef<void(const Event&)> on_event);

/// For people.
std::string describe_devices(std::span<const Device> devices);

}  // namespace varve::engine
