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

std::vector<Check> checks_for(const Workload& workload) {
  std::vector<Check> checks;
  for (const auto add : {add_product_checks, add_residual_checks, add_attention_checks}) {
    for (const ops::RowKind kind : {ops::RowKind::kDecode, ops::RowKind::kPrefill})
      add(checks, kind, workload);
  }
  add_sampling_checks(checks, workload);
  if (workload.sees_images) add_vision_checks(checks);
  add_exact_checks(checks, workload);
  if (workload.caches_experts) add_offload_checks(checks);
  return checks;
}

std::vector<Output> expected_of(const Check& check) {
  Workbench bench(std::make_shared<ops::ReferenceBackend>());
  return check.yardstick(bench);
}

/// Empty if an op wrote outside its arrays.
std::vector<Output> outputs_of(const Check& check, const std::shared_ptr<ops::Backend>& backend) {
  Workbench bench(backend);
  std::vector<Output> outputs = check.trial(bench);
  if (!bench.guards_hold()) outputs.clear();
  return outputs;
}

Verdict judge(const std::vector<Output>& actual, const std::vector<Output>& expected) {
  if (actual.empty()) return {.fault = "it wrote outside its arrays"};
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

int run_checks(const std::shared_ptr<ops::Backend>& backend, std::ostream& report, bool lists_passed) {
  const std::set<quant::Type> types(quant::all_types().begin(), quant::all_types().end());
  const std::vector<Check> checks = checks_for({.types = types,
                                                .expert_types = types,
                                                .hyper_connection_types = types,
                                                .embedding_types = types,
                                                .selects_blocks = true,
                                                .mixes_ngrams = true,
                                                .drafts = true,
                                                .sees_images = true,
                                                .caches_experts = !backend->is_host(),
                                                .is_thorough = true});

  int failed = 0;
  for (const Check& check : checks) {
    const auto write_name = [&] {
      report << std::left << std::setw(kNameColumns) << check.name << std::flush;
    };
    // The name goes first, so that a report which ends in a crash still says where.
    if (lists_passed) write_name();
    Verdict verdict;
    try {
      verdict = judge(outputs_of(check, backend), expected_of(check));
    } catch (const Error& error) {
      verdict.fault = error.cause();
    }
    if (!lists_passed) {
      if (verdict.fault.empty()) continue;
      write_name();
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

std::optional<std::string> first_fault(const std::shared_ptr<ops::Backend>& backend, const Workload& workload,
                                       ThreadPool& threads) {
  const std::vector<Check> checks = checks_for(workload);
  std::vector<std::vector<Output>> actual;
  std::vector<std::vector<Output>> expected(checks.size());
  // The first task drives the back end.
  threads.try_each(1 + std::ssize(checks), [&](std::int64_t task) {
    if (task > 0) {
      expected[task - 1] = expected_of(checks[task - 1]);
    } else {
      for (const Check& check : checks) actual.push_back(outputs_of(check, backend));
    }
  });
  for (std::size_t i = 0; i < checks.size(); ++i) {
    if (const Verdict verdict = judge(actual[i], expected[i]); !verdict.fault.empty())
      return checks[i].name + ": " + verdict.fault;
  }
  return std::nullopt;
}

}  // namespace varve::selftest
