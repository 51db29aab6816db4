// Checks every op of a back end against its reference, on the machine of whoever runs it.
#pragma once

#include <memory>
#include <ostream>

#include "ops/backend.h"

namespace varve::selftest {

/// Writes a line for each check as it runs, and then a summary. Returns the number that failed.
int run_checks(const std::shared_ptr<ops::Backend>& backend, std::ostream& report);

}  // namespace varve::selftest
