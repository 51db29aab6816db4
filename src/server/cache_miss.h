#pragma once

#include <string>

#include "varve/request.h"

namespace varve::server {

/// For the log: where a prompt left the cached chat that is most like it, and what that cost. It quotes
/// nothing of the prompt, and is empty if the prompt only went on from what was cached.
std::string describe_miss(const Model& model, const Prompt& prompt, const Reply& reply,
                          double reading_seconds);

}  // namespace varve::server
