#pragma once

// The functions that every template sees.

#include <optional>
#include <string_view>

#include "text/jinja/arguments.h"

namespace varve::text::jinja {

std::optional<Function> find_function(std::string_view name);

/// `namespace` gives its fields as a dict, for the evaluator to keep.
Value call_function(const Function& function, const Arguments& arguments);

}  // namespace varve::text::jinja
