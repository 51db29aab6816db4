#include "image/orientation.h"

#include <algorithm>

namespace varve::image {
namespace {

using namespace std::string_view_literals;

/// An unsigned number of `size` bytes, or 0 past the end.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool is_big_endian = true) {
  if (at + size > bytes.size()) return 0;
  std::size_t number = 0;
  for (std::size_t i = 0; i < size; ++i)
    number = number << 8 | static_cast<std::uint8_t>(bytes[at + (is_big_endian ? i : size - 1 - i)]);
  return number;
}

/// The TIFF structure in a JPEG's segment APP1.
std::string_view exif_of(std::string_view file) {
  constexpr std::size_t kApp1 = 0xFFE1;
  constexpr std::size_t kStartOfScan = 0xFFDA;
  constexpr auto kName = "Exif\0\0"sv;
  if (!file.starts_with("\xFF\xD8")) return {};
  for (std::size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF';) {
    const std::size_t marker = number_at(file, at, 2);
    const std::size_t length = number_at(file, at + 2, 2);
    if (marker == kStartOfScan || length < 2) break;
    const std::string_view body = file.substr(at + 4, length - 2);
    if (marker == kApp1 && body.starts_with(kName)) return body.substr(kName.size());
    at += 2 + length;
  }
  return {};
}

}  // namespace

Orientation Orientation::of(std::string_view file) {
  constexpr std::size_t kTag = 0x112;
  constexpr std::size_t kEntryBytes = 12;
  const std::string_view exif = exif_of(file);
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(exif, at, size, exif.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kTag) continue;
    const std::size_t code = number(entry + 8, 2);
    return {.mirrors_x = code == 2 || code == 3 || code == 7 || code == 8,
            .mirrors_y = code == 3 || code == 4 || code == 6 || code == 7,
            .transposes = code >= 5 && code <= 8};
  }
  return {};
}

Pixels Orientation::apply(Pixels stored) const {
  if (!mirrors_x && !mirrors_y && !transposes) return stored;
  const auto [width, height] = stored.size;
  Pixels shown{apply(stored.size)};
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::copy_n(&stored.bytes[stored.offset(mirrors_x ? width - 1 - x : x, mirrors_y ? height - 1 - y : y)],
                  Pixels::kChannels, &shown.bytes[transposes ? shown.offset(y, x) : shown.offset(x, y)]);
    }
  }
  return shown;
}

}  // namespace varve::image
