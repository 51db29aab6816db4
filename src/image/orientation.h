#pragma once

#include <string_view>

#include "image/pixels.h"

namespace varve::image {

/// How stored pixels are to be shown: first mirrored, and then transposed.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool transposes = false;

  /// From a JPEG's EXIF data. Any other file, and one whose EXIF data is damaged, is shown as stored.
  static Orientation of(std::string_view file);

  [[nodiscard]] Size apply(Size size) const { return transposes ? Size{size.height, size.width} : size; }
  [[nodiscard]] Pixels apply(Pixels stored) const;
};

}  // namespace varve::image
