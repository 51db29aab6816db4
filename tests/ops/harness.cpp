#include "ops/harness.h"

#include "ops/reference/backend.h"

namespace varve::test {
namespace {

testing::AssertionResult as_assertion(const selftest::Difference& difference) {
  return testing::AssertionResult(difference.fault.empty()) << difference.fault;
}

}  // namespace

void OpTest::SetUp() {
  auto backend = GetParam().make();
  if (!backend) GTEST_SKIP() << "this machine has no " << GetParam().name;
  subject_ = std::make_unique<Device>(std::move(backend));
  reference_ = std::make_unique<Device>(std::make_unique<ops::ReferenceBackend>());
}

testing::AssertionResult is_close(std::span<const float> actual, std::span<const float> expected, int width,
                                  double tolerance) {
  return as_assertion(selftest::compare_rows(actual, expected, width, tolerance));
}

testing::AssertionResult has_same_bits(std::span<const float> actual, std::span<const float> expected) {
  return as_assertion(selftest::compare_bits(actual, expected));
}

}  // namespace varve::test
