#pragma once

#include <cstddef>

#include "text/jinja/syntax.h"

namespace varve::text::jinja {

/// Runs a program within a budget of work, and returns its output. Throws a Failure with its line.
Text evaluate(const Program& program, const Dict& variables, std::size_t budget);

}  // namespace varve::text::jinja
