#pragma once

#include <gmock/gmock.h>

#include <cstddef>
#include <random>
#include <span>
#include <string>
#include <string_view>

#include "varve/error.h"

namespace varve::text {

/// Matches a function that throws an Error whose message holds `part`.
inline auto fails_with(const std::string& part) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(part));
}

inline std::string repeated(std::string_view text, std::size_t times) {
  std::string out;
  for (std::size_t i = 0; i < times; ++i) out += text;
  return out;
}

/// Up to `most` of the fragments, end to end.
inline std::string random_text(std::mt19937& random, std::span<const std::string_view> fragments,
                               std::size_t most) {
  std::string text;
  for (std::size_t left = random() % (most + 1); left > 0; --left)
    text += fragments[random() % fragments.size()];
  return text;
}

}  // namespace varve::text
