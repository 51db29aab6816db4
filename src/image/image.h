#pragma once

#include "image/pixels.h"
#include "varve/image.h"

namespace varve::image {

/// Every mark is this long, and starts with U+FFFC, which stands for an object in a text.
constexpr std::string_view kMarkStart = "\xEF\xBF\xBC";
constexpr std::size_t kMarkBytes = kMarkStart.size() + 32;

/// Upright. Throws if the image is damaged.
Pixels decode(const Image& image);

}  // namespace varve::image
