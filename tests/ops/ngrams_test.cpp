#include <algorithm>

#include "ops/harness.h"
#include "ops/random_rows.h"

namespace varve::test::ngrams {
namespace {

using ops::RowKind;

VARVE_OP_SUITE(NgramsTest);

constexpr int kSequences = 4;
/// The gate takes the root of a dot product. Near zero, where the product is at least 1e-6, that turns an
/// error of 1e-7 into 5e-5.
constexpr double kTolerance = 5 * kFloatError;

struct Case {
  int streams = 4;
  int width = 96;
  int taps = 4;
  int dilation = 3;
  bool pending = true;
};

/// The mixer with its history, which starts as NaNs. A row's inputs follow from its sequence and position.
class Mixer {
 public:
  Mixer(Device& device, const Case& shape) : device_(device), pending_(shape.pending) {
    const int all = shape.streams * shape.width;
    const int length = ops::History::length_for((shape.taps - 1) * shape.dilation);
    op_ = {.streams = shape.streams,
           .width = shape.width,
           .taps = shape.taps,
           .dilation = shape.dilation,
           .epsilon = 1e-6F,
           .key_gain = device.copy(random_gains(all, 1)),
           .query_gain = device.copy(random_gains(all, 2)),
           .conv_gain = device.copy(random_gains(all, 3)),
           .conv = device.copy(random_values(std::int64_t{all} * shape.taps, 4, 0.5F)),
           .history = {device.blank(std::int64_t{kSequences} * length * all), length, all}};
  }

  std::vector<float> run(RowKind kind, const std::vector<Run>& runs) {
    const ops::Step step = device_.step(kind, runs);
    op_.residual = device_.copy(random_rows(runs, row_width(), 5));
    op_.key = device_.copy(random_rows(runs, row_width(), 6));
    op_.value = device_.copy(random_rows(runs, op_.width, 7));
    if (pending_) {
      op_.write = {device_.copy(random_rows(runs, op_.width, 8)),
                   op_.streams > 1 ? device_.copy(random_rows(runs, op_.streams, 9, 1)) : nullptr};
    }
    device_->run(step, op_);
    return device_.read(op_.residual, std::int64_t{step.size} * row_width());
  }

  [[nodiscard]] int row_width() const { return op_.streams * op_.width; }

 private:
  Device& device_;
  bool pending_;
  ops::MixNgrams op_;
};

using Steps = std::vector<std::pair<RowKind, std::vector<Run>>>;

void compare(Device& subject, Device& reference, const Case& shape, const Steps& steps) {
  Mixer actual(subject, shape);
  Mixer expected(reference, shape);
  for (const auto& [kind, runs] : steps) {
    EXPECT_TRUE(is_close(actual.run(kind, runs), expected.run(kind, runs), actual.row_width(), kTolerance))
        << runs[0].size << " rows from " << runs[0].position << ", " << shape.streams << " streams";
  }
}

TEST_P(NgramsTest, GeneratedRunsOfEveryLength) {
  Steps steps;
  for (int size = 1, position = 0; size <= ops::kMaxGeneratedRun; position += size++) {
    steps.push_back({RowKind::kGenerated, {{2, position, size}}});
  }
  compare(subject(), reference(), {}, steps);
}

TEST_P(NgramsTest, SeveralSequencesShareAStep) {
  compare(subject(), reference(), {.pending = false},
          {{RowKind::kGenerated, {{3, 0, 8}, {0, 0, 1}, {1, 0, 2}}},
           {RowKind::kGenerated, {{0, 1, 5}, {2, 0, 1}, {1, 2, 1}, {3, 8, 8}}},
           {RowKind::kGenerated, {{3, 0, 4}, {0, 6, 7}}}});
}

TEST_P(NgramsTest, PromptsContinueAcrossChunks) {
  for (const Case& shape : {Case{}, Case{.streams = 1, .width = 32, .taps = 2, .dilation = 1},
                            Case{.streams = 3, .width = 64, .taps = 5, .dilation = 2}}) {
    compare(subject(), reference(), shape,
            {{RowKind::kPrompt, {{1, 0, 1}}},
             {RowKind::kPrompt, {{1, 1, 4}}},
             {RowKind::kPrompt, {{1, 5, 45}}},
             {RowKind::kPrompt, {{1, 50, 11}}},
             {RowKind::kGenerated, {{1, 61, 8}}},
             {RowKind::kPrompt, {{1, 69, 19}}},
             {RowKind::kPrompt, {{1, 0, 10}}}});
  }
}

TEST_P(NgramsTest, TheLargeModelsShape) {
  compare(subject(), reference(), {.width = 2560},
          {{RowKind::kPrompt, {{0, 0, 13}}}, {RowKind::kGenerated, {{0, 13, 4}}}});
}

TEST_P(NgramsTest, AGeneratedRowIgnoresItsCompany) {
  Mixer alone(subject(), {});
  std::vector<float> expected;
  for (int position = 0; position < 8; ++position) {
    std::ranges::copy(alone.run(RowKind::kGenerated, {{1, position, 1}}), std::back_inserter(expected));
  }
  const std::vector<float> all = Mixer(subject(), {}).run(RowKind::kGenerated, {{0, 0, 3}, {1, 0, 8}});
  EXPECT_TRUE(has_same_bits(std::span(all).last(expected.size()), expected));
}

}  // namespace
}  // namespace varve::test::ngrams
