#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace varve::text::jinja {

/// The source must be valid UTF-8. Throws a Failure with its line.
Program parse(std::string_view source);

}  // namespace varve::text::jinja
