#pragma once

// The methods of strings, lists, dicts and `loop`.

#include <optional>
#include <string_view>

#include "text/jinja/arguments.h"

namespace varve::text::jinja {

/// As in Python, a method hides a dict's item of the same name from `dict.name`.
std::optional<Function> find_method(const Value& object, std::string_view name);

Value call_method(const Value& object, std::string_view name, const Arguments& arguments);

}  // namespace varve::text::jinja
