// Rules for the parameters of a call. CallParser reads whatever they allow as it was meant.
#pragma once

#include <string>

#include "text/json.h"

namespace varve::text {

/// Any parameters, each with any value.
Json any_arguments();

/// The parameters that `schema` declares, in its order. Errors call the schema `field`.
Json strict_arguments(const Json& schema, const std::string& field);

}  // namespace varve::text
