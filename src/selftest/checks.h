#pragma once

#include <functional>
#include <string>
#include <vector>

#include "selftest/workbench.h"
#include "selftest/workload.h"

namespace varve::selftest {

/// Something that an op wrote.
struct Output {
  std::vector<float> values;
  int width = 0;         ///< Of the rows that are judged.
  double tolerance = 0;  ///< 0 asks for equal bits.
};

/// Runs an op on inputs that are the same at every call.
using Trial = std::function<std::vector<Output>(Workbench&)>;

struct Check {
  std::string name;
  Trial trial;
  Trial yardstick = trial;  ///< Gets the reference back end.
};

/// What to call a check of one kind of row.
inline std::string name_of(const std::string& op, ops::RowKind kind, const std::string& variant = "") {
  return op + (kind == ops::RowKind::kPrefill ? ", prompt" : ", generated") +
         (variant.empty() ? "" : ", " + variant);
}

/// A prefill has enough rows for several tiles, the last one ragged.
inline int rows_of(ops::RowKind kind) { return kind == ops::RowKind::kPrefill ? 37 : 3; }

/// The steps of an op that has state: it starts a sequence, and then goes on with it.
inline std::vector<Run> steps_of(ops::RowKind kind) {
  if (kind == ops::RowKind::kPrefill) return {{0, 0, 37}, {0, 37, 34}};
  return {{0, 0, ops::kMaxDecodeRun}, {0, ops::kMaxDecodeRun, 1}, {0, ops::kMaxDecodeRun + 1, 3}};
}

constexpr float kEpsilon = 1e-6F;

/// Each adds the checks of some ops, for one kind of row.
void add_product_checks(std::vector<Check>& checks, ops::RowKind kind, const Workload& workload);
void add_residual_checks(std::vector<Check>& checks, ops::RowKind kind, const Workload& workload);
void add_attention_checks(std::vector<Check>& checks, ops::RowKind kind, const Workload& workload);

/// Adds the checks of ops/sampling.h and ops/lookahead.h.
void add_sampling_checks(std::vector<Check>& checks, const Workload& workload);
/// Adds those of ops/vision.h.
void add_vision_checks(std::vector<Check>& checks);
/// Adds those of ops/exact_expert.h.
void add_exact_checks(std::vector<Check>& checks, const Workload& workload);
/// Adds those of ops/offload/, for a GPU.
void add_offload_checks(std::vector<Check>& checks);

}  // namespace varve::selftest
