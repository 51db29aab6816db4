#pragma once

#include <gmock/gmock.h>

#include "varve/error.h"

namespace varve::test {

/// Matches a function that throws an Error whose message holds every one of `parts`.
template <class... Parts>
auto refuses(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOfArray({testing::HasSubstr(std::string(parts))...}));
}

}  // namespace varve::test
