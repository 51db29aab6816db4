#pragma once

#include <gmock/gmock.h>

#include "varve/error.h"

namespace varve::test {

/// Matches a callable that throws an Error whose message has all of `parts`.
template <class... Parts>
auto refuses_with(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace varve::test
