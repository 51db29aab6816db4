#include <algorithm>
#include <cmath>
#include <random>

#include "ops/harness.h"
#include "ops/random_rows.h"

namespace varve::test::delta_net {
namespace {

using ops::OutputGate;
using ops::RowKind;

VARVE_OP_SUITE(DeltaNetTest);

constexpr int kWidth = 128;
constexpr int kConvKernel = 4;
constexpr int kSequences = 4;
/// An output of the chunked form passes through four products in a row.
constexpr double kPrefillError = 4 * kF16Error;

struct Case {
  int key_heads = 2;
  int value_heads = 4;
  OutputGate gate = OutputGate::kSigmoid;
  float decay_rate = -0.05F;
  float beta = 0;        ///< The mean, before the sigmoid.
  float key_spread = 1;  ///< How far a row's keys lie from those of the other rows.
  float value_size = 1;
  float value_growth = 1;  ///< From one position to the next.
  double prefill_error = kPrefillError;
};

/// One layer with its state, which starts as NaNs. A row's inputs follow from its sequence and position.
class Layer {
 public:
  Layer(Device& device, const Case& test_case) : device_(device), case_(test_case) {
    op_ = {.key_heads = case_.key_heads,
           .value_heads = case_.value_heads,
           .head_dim = kWidth,
           .conv_kernel = kConvKernel,
           .epsilon = 1e-6F,
           .gate = case_.gate};
    op_.conv = device.copy(random_values(std::int64_t{op_.channels()} * kConvKernel, 1, 0.5F));
    op_.decay_rate = device.copy(random_values(op_.value_heads, 2, -case_.decay_rate / 5, case_.decay_rate));
    op_.alpha_bias = device.copy(random_values(op_.value_heads, 3));
    op_.norm_weight = device.copy(random_norm_weights(kWidth, 4));
    constexpr int kLength = ops::StateRing::length_for(kConvKernel - 1);
    op_.history = {device.blank(std::int64_t{kSequences} * kLength * op_.channels()), kLength,
                   op_.channels()};
    op_.slot_stride = state_size() + std::int64_t{op_.value_heads} * ops::DraftLog::size(kWidth);
    op_.state = device.blank(kSequences * op_.slot_stride);
    op_.draft_log = op_.state + state_size();
  }

  std::vector<float> run(RowKind kind, const std::vector<Run>& runs) {
    const ops::Step step = start(kind, runs);
    return device_.read(op_.output, std::int64_t{step.size} * output_width());
  }

  /// Calls the op, and does not wait for its output.
  ops::Step start(RowKind kind, const std::vector<Run>& runs) {
    const ops::Step step = device_.step(kind, runs);
    op_.qkv = device_.copy(qkv(runs));
    op_.z = device_.copy(random_rows(runs, output_width(), 6));
    op_.alpha = device_.copy(random_rows(runs, op_.value_heads, 7));
    op_.beta = device_.copy(random_rows(runs, op_.value_heads, 8, case_.beta));
    op_.output = device_.blank(std::int64_t{step.size} * output_width());
    device_->run(step, op_);
    return step;
  }

  [[nodiscard]] float* output() const { return op_.output; }

  std::vector<float> state(int sequence) { return device_.read(op_.state_of(sequence, 0), state_size()); }

  void commit(int sequence, int drafts) {
    device_->run({.kind = RowKind::kDecode, .size = drafts},
                 ops::CommitDrafts{op_.value_heads, kWidth, op_.state_of(sequence, 0),
                                   op_.draft_log_of(sequence, 0).values});
  }

  [[nodiscard]] int output_width() const { return op_.value_heads * kWidth; }

 private:
  [[nodiscard]] std::int64_t state_size() const { return std::int64_t{output_width()} * kWidth; }

  [[nodiscard]] std::vector<float> qkv(const std::vector<Run>& runs) const {
    const int keys = op_.key_heads * kWidth;
    const std::vector<float> common_key = random_values(keys, 9);
    std::vector<float> values = random_rows(runs, op_.channels(), 5);
    std::vector<float> positions;
    for (const Run& run : runs) {
      for (int i = 0; i < run.size; ++i) positions.push_back(static_cast<float>(run.position + i));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const int channel = static_cast<int>(i % op_.channels());
      if (channel >= 2 * keys) {
        values[i] *= case_.value_size * std::pow(case_.value_growth, positions[i / op_.channels()]);
      } else if (channel >= keys) {
        values[i] = values[i] * case_.key_spread + common_key[channel - keys] * (1 - case_.key_spread);
      }
    }
    return values;
  }

  Device& device_;
  Case case_;
  ops::DeltaNet op_;
};

/// Takes the subject and the reference through the same steps.
class Comparison {
 public:
  Comparison(Device& subject, Device& reference, const Case& test_case)
      : actual_(subject, test_case),
        expected_(reference, test_case),
        prefill_error_(test_case.prefill_error) {}

  void check(RowKind kind, const std::vector<Run>& runs) {
    SCOPED_TRACE(testing::Message() << runs[0].size << " rows from " << runs[0].position);
    if (kind == RowKind::kPrefill) tolerance_ = prefill_error_;
    EXPECT_TRUE(
        is_close(actual_.run(kind, runs), expected_.run(kind, runs), actual_.output_width(), tolerance_));
    for (const Run& run : runs) {
      EXPECT_TRUE(
          is_close(actual_.state(run.sequence), expected_.state(run.sequence), kWidth * kWidth, tolerance_));
    }
  }

  /// A prefill in chunks of these sizes, and then decode rows.
  void check_prefill(std::initializer_list<int> sizes) {
    int position = 0;
    for (const int size : sizes) {
      check(RowKind::kPrefill, {{1, position, size}});
      position += size;
    }
    check(RowKind::kDecode, {{1, position, 3}});
  }

 private:
  Layer actual_;
  Layer expected_;
  double prefill_error_;
  double tolerance_ = kFloatError;
};

TEST_P(DeltaNetTest, DecodeRunsOfEveryLength) {
  Comparison layer(subject(), reference(), {.gate = OutputGate::kSilu});
  for (int size = 1, position = 0; size <= ops::kMaxDecodeRun; position += size++) {
    layer.check(RowKind::kDecode, {{2, position, size}});
  }
}

TEST_P(DeltaNetTest, SeveralSequencesShareAStep) {
  Comparison layer(subject(), reference(), {.key_heads = 1, .value_heads = 3});
  layer.check(RowKind::kDecode, {{3, 0, 8}, {0, 0, 1}, {1, 0, 2}});
  layer.check(RowKind::kDecode, {{0, 1, 5}, {2, 0, 1}, {1, 2, 1}, {3, 8, 8}});
  layer.check(RowKind::kDecode, {{3, 0, 2}, {0, 6, 1}});
}

TEST_P(DeltaNetTest, ADecodeRowIgnoresItsBatch) {
  Layer alone(subject(), {});
  std::vector<float> expected;
  for (int position = 0; position < 7; ++position) {
    std::ranges::copy(alone.run(RowKind::kDecode, {{1, position, 1}}), std::back_inserter(expected));
  }
  Layer crowded(subject(), {});
  const std::vector<float> all = crowded.run(RowKind::kDecode, {{0, 0, 3}, {2, 0, 8}, {1, 0, 7}});
  EXPECT_TRUE(has_same_bits(std::span(all).last(expected.size()), expected));
  EXPECT_TRUE(has_same_bits(crowded.state(1), alone.state(1)));
}

// A GPU hands the next product a rounded copy of the output, which must be neither different nor stale.
TEST_P(DeltaNetTest, TheNextProductReadsWhatTheOutputHolds) {
  constexpr int kRows = 11;
  constexpr int kOutputs = kRows * 40;
  const RandomMatrix matrix(quant::Type::Q4_K, 40, 4 * kWidth, 1);
  const ops::Projection projections[] = {{subject().place(matrix), subject().blank(kOutputs)}};
  const std::vector<float> other = random_values(kRows * 4 * kWidth, 2);
  Layer layer(subject(), {});
  for (const bool is_overwritten : {false, true}) {
    const ops::Step step = layer.start(RowKind::kDecode, {{0, 0, 3}, {2, 0, 8}});
    if (is_overwritten) subject()->upload(layer.output(), other.data(), other.size() * sizeof(float));
    const auto project = [&] {
      subject()->run(step, ops::Linear{layer.output(), projections});
      return subject().read(projections[0].output, kOutputs);
    };
    const std::vector<float> at_once = project();
    EXPECT_TRUE(has_same_bits(at_once, project()));
  }
}

TEST_P(DeltaNetTest, CommittedDraftsLeaveTheBitsOfOrdinaryRows) {
  Layer plain(subject(), {.key_heads = 1, .value_heads = 2});
  Layer drafting(subject(), {.key_heads = 1, .value_heads = 2});
  int position = 0;
  for (const auto& [drafts, accepted] : {std::pair(3, 0), {7, 7}, {7, 2}, {1, 1}}) {
    const std::vector<float> expected = plain.run(RowKind::kDecode, {{2, position, 1 + accepted}});
    const std::vector<float> found =
        drafting.run(RowKind::kDecode, {{2, position, 1 + drafts, drafts}, {0, 0, 3, 2}});
    if (accepted > 0) drafting.commit(2, accepted);
    EXPECT_TRUE(has_same_bits(std::span(found).first(expected.size()), expected));
    EXPECT_TRUE(has_same_bits(drafting.state(2), plain.state(2)));
    position += 1 + accepted;
  }
}

TEST_P(DeltaNetTest, TheNextRunCommitsDraftsWithTheSameBits) {
  Layer plain(subject(), {.key_heads = 1, .value_heads = 2});
  Layer drafting(subject(), {.key_heads = 1, .value_heads = 2});
  std::mt19937 random(1);
  const auto draw = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
  int position = 0;
  int uncommitted = 0;
  for (int step = 0; step < 12; ++step) {
    // The first steps are the longest that there are, and have nothing but drafts.
    const int size = step < 2 ? ops::kMaxDecodeRun : draw(1, ops::kMaxDecodeRun);
    const int drafts = step < 2 ? size : draw(size - 1, size);
    const int kept = step < 2 ? size : draw(1, size);
    std::vector<test::Run> runs{{2, position, size, drafts, uncommitted}};
    if (step % 2 == 1) runs.push_back({0, 0, 3, 2});
    const std::vector<float> expected = plain.run(RowKind::kDecode, {{2, position, kept}});
    const std::vector<float> found = drafting.run(RowKind::kDecode, runs);
    EXPECT_TRUE(has_same_bits(std::span(found).first(expected.size()), expected)) << "step " << step;
    position += kept;
    uncommitted = kept - (size - drafts);
  }
  drafting.commit(2, uncommitted);
  EXPECT_TRUE(has_same_bits(drafting.state(2), plain.state(2)));
}

TEST_P(DeltaNetTest, TheLargeModelsHeads) {
  Comparison(subject(), reference(), {.key_heads = 16, .value_heads = 48}).check_prefill({5});
  Comparison(subject(), reference(), {.key_heads = 16, .value_heads = 64})
      .check(RowKind::kDecode, {{0, 0, 1}});
}

TEST_P(DeltaNetTest, PrefillsContinueAcrossChunks) {
  Comparison(subject(), reference(), {.gate = OutputGate::kSilu}).check_prefill({1, 1, 2, 64, 17, 131});
  Comparison(subject(), reference(), {.key_heads = 1, .value_heads = 3}).check_prefill({65, 33});
}

TEST_P(DeltaNetTest, APrefillFollowsDecodeRowsOrStartsAnew) {
  Comparison layer(subject(), reference(), {.key_heads = 1, .value_heads = 1});
  layer.check(RowKind::kDecode, {{3, 0, 6}});
  layer.check(RowKind::kPrefill, {{3, 6, 22}});
  layer.check(RowKind::kPrefill, {{3, 0, 9}});
}

TEST_P(DeltaNetTest, VeryStrongAndVeryWeakDecay) {
  for (const float rate : {-1e-6F, -3.0F, -2000.0F}) {
    SCOPED_TRACE(rate);
    Comparison(subject(), reference(), {.key_heads = 1, .value_heads = 2, .decay_rate = rate})
        .check_prefill({270});
  }
}

TEST_P(DeltaNetTest, EqualAndNearlyEqualKeysOverwriteEachOther) {
  constexpr int kRows = 200;
  Case repeating{.key_heads = 1, .value_heads = 2, .decay_rate = -1e-4F, .beta = 7, .key_spread = 0};
  Comparison(subject(), reference(), repeating).check_prefill({kRows});

  // Now each key rounds to 16 bits differently. What that adds to the state lies across the keys, where no
  // later row overwrites it, so it grows as a random walk.
  repeating.key_spread = 0.01F;
  repeating.prefill_error = kF16Error * std::sqrt(kRows);
  Comparison(subject(), reference(), repeating).check_prefill({kRows});
}

TEST_P(DeltaNetTest, SmallAndLargeValuesKeepTheirPrecision) {
  for (const float size : {1e-12F, 1e-3F, 100.0F, 1e5F, 1e15F}) {
    SCOPED_TRACE(size);
    Comparison(subject(), reference(), {.key_heads = 1, .value_heads = 2, .value_size = size})
        .check_prefill({100, 40});
  }
}

TEST_P(DeltaNetTest, ValuesMayGrowOrShrinkAlongAPrefill) {
  for (const float rate : {-1e-6F, -1.0F}) {
    SCOPED_TRACE(rate);
    for (const auto& [size, growth] : {std::pair(1e-2F, 1.2F), {1e14F, 1 / 1.2F}}) {
      Comparison(
          subject(), reference(),
          {.key_heads = 1, .value_heads = 2, .decay_rate = rate, .value_size = size, .value_growth = growth})
          .check_prefill({130, 70});
    }
  }
}

}  // namespace
}  // namespace varve::test::delta_net
