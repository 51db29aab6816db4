// The three formats, each through its own library. Every failure throws.
#pragma once

#include <string_view>

#include "image/pixels.h"

namespace varve::image {

/// From the header alone, and as the pixels are stored.
Size stored_size(std::string_view file);

/// For a file whose size has been checked. What is transparent comes out on white.
Pixels decode_stored(std::string_view file);

}  // namespace varve::image
