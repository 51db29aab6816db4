#include "selftest/selftest.h"

#include <gmock/gmock.h>

#include <sstream>

#include "backends/cpu/backend.h"
#include "ops/host_backend.h"
#include "varve/error.h"

namespace varve::test {
namespace {

using ops::Step;
using testing::ContainsRegex;
using testing::HasSubstr;

/// The CPU back end, which hands the start of each op's result to `spoil`.
class SpoiledBackend final : public ops::HostBackend {
 public:
  using Spoiler = std::function<void(std::span<float>)>;

  explicit SpoiledBackend(Spoiler spoil) : spoil_(std::move(spoil)) {}

  [[nodiscard]] std::string description() const override { return "spoiled"; }
  [[nodiscard]] ops::KvFormat kv_format() const override { return cpu_->kv_format(); }
  ops::DeviceLimits measure_limits(std::int64_t /*room*/) override { return {}; }

  using HostBackend::run;
  void run(const Step& step, const ops::Linear& op) override {
    run(step, op, {op.projections[0].output, static_cast<std::size_t>(op.projections[0].weights.rows)});
  }
  void run(const Step& step, const ops::FillStreams& op) override {
    run(step, op, {op.residual, kShortestRow});
  }
  void run(const Step& step, const ops::AddRmsNorm& op) override { run(step, op, {op.output, kShortestRow}); }
  void run(const Step& step, const ops::HyperConnection& op) override {
    run(step, op, {op.output, kShortestRow});
  }
  void run(const Step& step, const ops::MixNgrams& op) override {
    run(step, op, {op.residual, kShortestRow});
  }
  void run(const Step& step, const ops::DeltaNet& op) override { run(step, op, {op.output, kShortestRow}); }
  void run(const Step& step, const ops::CommitDrafts& op) override {
    run(step, op, {op.state, kShortestRow});
  }
  void run(const Step& step, const ops::JoinDraft& op) override { run(step, op, {op.output, kShortestRow}); }
  void run(const Step& step, const ops::Attend& op) override { run(step, op, {op.output, kShortestRow}); }
  void run(const Step& step, const ops::Route& op) override { run(step, op, {op.routing.weights, 1}); }
  void run(const Step& step, const ops::Experts& op) override { run(step, op, {op.output, kShortestRow}); }
  void run(const Step& step, const ops::TopLogits& op) override { run(step, op, {&op.top->logit, 1}); }
  void run(const Step& step, const ops::LayerNorm& op) override { run(step, op, {op.output, kShortestRow}); }
  void run(const Step& step, const ops::Gelu& op) override { run(step, op, {op.values, kShortestRow}); }
  void run(const Step& step, const ops::AttendImage& op) override {
    run(step, op, {op.output, kShortestRow});
  }
  void run(const Step& step, const ops::EmbedTokens& op) override {
    run(step, op, {op.output, kShortestRow});
  }
  void run(const Step& step, const ops::AcceptDrafts& op) override {
    const auto& [rows, words] = op.arrays[0];
    run(step, op, {static_cast<float*>(rows) + std::int64_t{step.size - 1} * words, kShortestRow});
  }
  /// The first row takes the token after its own.
  void run(const Step& step, const ops::DrawTokens& op) override {
    cpu_->run(step, op);
    ++op.drawn->token;
  }
  /// Two rows take the first blocks, whatever their scores.
  void run(const Step& step, const ops::SelectBlocks& op) override {
    cpu_->run(step, op);
    for (int i = 0; i < 2 * op.budget; ++i) op.selected[i] = i % op.budget;
  }

 private:
  static constexpr std::size_t kShortestRow = 256;

  template <class Op>
  void run(const Step& step, const Op& op, std::span<float> result) {
    cpu_->run(step, op);
    spoil_(result);
  }

  Spoiler spoil_;
  ThreadPool pool_{1};
  std::unique_ptr<ops::Backend> cpu_ = cpu::make_backend(pool_);
};

std::string report_of(const SpoiledBackend::Spoiler& spoil) {
  std::ostringstream report;
  const int failed = selftest::run_checks(std::make_shared<SpoiledBackend>(spoil), report);
  EXPECT_THAT(report.str(),
              testing::EndsWith("\n0 checks passed and " + std::to_string(failed) + " failed\n"));
  return report.str();
}

TEST(Selftest, EveryCheckNoticesOneRowThatIsATenthTooLarge) {
  const std::string report = report_of([](std::span<float> result) {
    for (float& value : result) value *= 1.1F;
  });
  EXPECT_THAT(report, ContainsRegex("Linear, prompt, Q4_K +FAILED  output 0: row 0 of 37 is off by 0.[01]"));
  EXPECT_THAT(report, ContainsRegex("Experts, generated, Q4_K +FAILED  output 0: value 0 is "));
}

TEST(Selftest, NoticesAWriteOutsideAnArray) {
  EXPECT_THAT(report_of([](std::span<float> result) { result.data()[-1] = 0; }),
              ContainsRegex("DeltaNet, prompt +FAILED  it wrote outside its arrays"));
}

TEST(Selftest, GoesOnAfterAnError) {
  EXPECT_THAT(report_of([](std::span<float> /*result*/) { throw Error("the GPU fell off", "put it back"); }),
              HasSubstr("FAILED  the GPU fell off\n"));
}

}  // namespace
}  // namespace varve::test
