// The speed to expect of decode, from a step's bytes and kernel launches. All of it is pure.
//
// It counts no arithmetic. So it is too hopeful where a step has several rows, and where the CPU is slow to
// unpack a block format. docs/memory.md has the formula, and how far it is from measured runs.
#pragma once

#include <optional>

#include "engine/planner/split.h"

namespace varve::engine {

/// Each is in bytes per second.
struct Bandwidths {
  double gpu = 0;   ///< The GPU's reads of its own memory.
  double ram = 0;   ///< The CPU's reads, on all its threads.
  double pcie = 0;  ///< Copies from pinned memory to the GPU.
};

/// What a decode step does.
struct StepWork {
  double gpu_bytes = 0;
  double launches = 0;
  double cpu_bytes = 0;     ///< What the CPU reads while nothing else runs.
  double round_trips = 0;   ///< How often the GPU stops for that.
  double missed_bytes = 0;  ///< Misses of the expert cache, which the CPU and PCIe share.
  double disk_bytes = 0;
};

/// A step's parts follow one another.
struct StepSeconds {
  double gpu = 0;       ///< The GPU reads its memory.
  double launches = 0;  ///< Kernels start and end.
  double host = 0;      ///< The CPU and PCIe read RAM.
  double disk = 0;

  [[nodiscard]] double total() const { return gpu + launches + host + disk; }
};

struct StepShape {
  int position = 0;
  int sequences = 1;
  double drafts = 0;            ///< The mean number of each sequence's draft tokens.
  double draft_head_share = 1;  ///< The mean share of the head that they read.
  /// If a run has counted them: the experts that a step uses in all layers, and the share that was cached.
  std::optional<double> experts;
  std::optional<double> hit_rate;
};

/// The bytes of one decode step that do not depend on the plan.
struct DecodeBytes {
  static DecodeBytes of(const gguf::ModelFile& file, const StagePlan& stage, int position);

  double dense = 0;          ///< The dense weights, which all rows share.
  double state = 0;          ///< One sequence's recurrent state and KV cache.
  double draft = 0;          ///< The dense weights that a draft token reads, with the whole head.
  double draft_head = 0;     ///< That head alone.
  double draft_experts = 0;  ///< The routed experts that it reads.
  WeightSizes sizes;
};

StepWork step_work(const StagePlan& stage, const DecodeBytes& bytes, const StepShape& shape);
StepSeconds step_seconds(const StepWork& work, const Bandwidths& bandwidths);

}  // namespace varve::engine
