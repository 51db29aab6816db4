// The self-test, which checks every op of a device against its reference.
#pragma once

#include <ostream>

#include "varve/settings.h"

namespace varve::diagnostics {

/// Tests Settings::device on Settings::threads. The report names the build and the machine, and then has a
/// line for each check, or only for those that fail. Returns whether all checks passed.
bool run_selftest(const Settings& settings, std::ostream& report, bool lists_passed);

}  // namespace varve::diagnostics
