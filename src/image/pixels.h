#pragma once

#include <cstdint>
#include <vector>

namespace varve::image {

struct Size {
  int width = 0;
  int height = 0;

  [[nodiscard]] std::int64_t area() const { return std::int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

/// Red, green and blue bytes, row by row.
struct Pixels {
  static constexpr int kChannels = 3;

  Size size;
  std::vector<std::uint8_t> bytes = std::vector<std::uint8_t>(kChannels * size.area());

  [[nodiscard]] std::int64_t offset(int x, int y) const {
    return kChannels * (std::int64_t{y} * size.width + x);
  }
};

}  // namespace varve::image
