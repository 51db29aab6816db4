#include "selftest/selftest.h"

#include <iomanip>

#include "ops/reference/backend.h"
#include "selftest/checks.h"
#include "varve/error.h"

namespace varve::selftest {
namespace {

constexpr int kNameColumns = 42;

struct Verdict {
  double share = 0;  ///< Of its tolerance that the worst output used.
  bool is_exact = true;
  std::string fault;
};

Verdict judge(const Check& check, const std::shared_ptr<ops::Backend>& backend) {
  Workbench on_reference(std::make_shared<ops::ReferenceBackend>());
  Workbench on_subject(backend);
  const std::vector<Output> expected = check.yardstick(on_reference);
  const std::vector<Output> actual = check.trial(on_subject);
  if (!on_subject.guards_hold()) return {.fault = "it wrote outside its arrays"};

  Verdict verdict;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto& [values, width, tolerance] = expected[i];
    const Difference difference = tolerance > 0 ? compare_rows(actual[i].values, values, width, tolerance)
                                                : compare_bits(actual[i].values, values);
    if (!difference.fault.empty()) return {.fault = "output " + std::to_string(i) + ": " + difference.fault};
    if (tolerance > 0) verdict = {std::max(verdict.share, difference.error / tolerance), false};
  }
  return verdict;
}

}  // namespace

int run_checks(const std::shared_ptr<ops::Backend>& backend, std::ostream& report) {
  std::vector<Check> checks;
  for (const auto add : {add_product_checks, add_stream_checks, add_attention_checks}) {
    for (const ops::RowKind kind : {ops::RowKind::kGenerated, ops::RowKind::kPrompt}) add(checks, kind);
  }
  add_vision_checks(checks);
  add_exact_checks(checks);
  if (!backend->is_host()) add_offload_checks(checks);

  int failed = 0;
  for (const Check& check : checks) {
    // The name goes first, so that a report which ends in a crash still says where.
    report << std::left << std::setw(kNameColumns) << check.name << std::flush;
    Verdict verdict;
    try {
      verdict = judge(check, backend);
    } catch (const Error& error) {
      verdict.fault = error.cause();
    }
    if (!verdict.fault.empty()) {
      report << "FAILED  " << verdict.fault << '\n';
      ++failed;
    } else if (verdict.is_exact) {
      report << "ok      equal bits\n";
    } else {
      report << "ok      " << static_cast<int>(100 * verdict.share) << "% of the allowed error\n";
    }
  }
  report << '\n' << checks.size() - failed << " checks passed and " << failed << " failed\n";
  return failed;
}

}  // namespace varve::selftest
