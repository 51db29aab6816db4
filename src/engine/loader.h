// From settings to a plan for the machine as it is, and from that to a loaded model.
#pragma once

#include <memory>
#include <optional>

#include "engine/experts/ranking_file.h"
#include "engine/plan.h"
#include "engine/runner.h"

namespace varve::engine {

Machine machine_of(const Device& device);

/// A plan, and the model that it is for.
struct Choice {
  model::Geometry geometry;  ///< With the draft block, if one is to run.
  Plan plan;
};

/// Takes checked settings. A draft block that was not asked for is left out where it would cost context, or
/// room for experts in RAM.
Choice choose_plan(const gguf::ModelFile& file, const model::Geometry& geometry, const Settings& settings,
                   const Machine& machine);

/// The plan that loading would follow. Where there is no card, a cap on VRAM stands for a card of that size,
/// and a cap on RAM then stands for the machine's.
std::pair<Machine, Plan> preview_plan(const gguf::ModelFile& file, const model::Geometry& geometry,
                                      const Settings& settings);

struct Loaded {
  Plan plan;
  std::unique_ptr<Runner> runner;
  std::optional<RankingFile> ranking_file;

  /// If there is a cache of experts, and a folder for that.
  void save_ranking() const;
};

/// Takes checked settings. If the card turns out to have less room than it had, plans again. `on_event` gets
/// kLoading and kNote, and may throw to stop.
Loaded load_model(const gguf::ModelFile& file, const model::Geometry& geometry, const Settings& settings,
                  Device& device, FunctionRef<void(const Event&)> on_event);

}  // namespace varve::engine
