// Anthropic's /v1/messages.
#pragma once

#include <memory>

#include "server/dialects/dialect.h"

namespace varve::server {

/// With `hides_thinking`, a thinking block has no text, and its signature carries the reasoning.
std::unique_ptr<Writer> make_message_writer(const Job& job, bool hides_thinking);

}  // namespace varve::server
