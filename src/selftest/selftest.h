// Checks every op of a back end against its reference, on the machine of whoever runs it.
#pragma once

#include <memory>
#include <optional>
#include <ostream>
#include <string>

#include "base/thread_pool.h"
#include "ops/backend.h"
#include "selftest/workload.h"

namespace varve::selftest {

/// Writes a line for each check as it runs, or only for those that fail, and then a summary. Returns the
/// number that failed.
int run_checks(const std::shared_ptr<ops::Backend>& backend, std::ostream& report, bool lists_passed = true);

/// Runs only the checks that concern the workload, with the references on `threads` beside them. Returns the
/// name of the first that fails, and what is wrong. The back end's errors pass through.
std::optional<std::string> first_fault(const std::shared_ptr<ops::Backend>& backend, const Workload& workload,
                                       ThreadPool& threads);

}  // namespace varve::selftest
