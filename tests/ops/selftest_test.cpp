#include "selftest/selftest.h"

#include <sstream>

#include "ops/harness.h"

namespace varve::test::self {
namespace {

VARVE_OP_SUITE(SelfTest);

TEST_P(SelfTest, Passes) {
  std::ostringstream report;
  EXPECT_EQ(selftest::run_checks(GetParam().make(), report), 0) << report.str();
}

}  // namespace
}  // namespace varve::test::self
