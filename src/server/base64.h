#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace varve::server {

/// Takes either alphabet, with or without padding and line breaks. Nothing, if that is not what it is.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace varve::server
