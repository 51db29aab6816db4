#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <random>

#include "ops/exact_expert.h"
#include "ops/harness.h"

namespace varve::test::experts {
namespace {

using ops::RowKind;
using quant::Type;

VARVE_OP_SUITE(RouteTest);
VARVE_OP_SUITE(ExpertsTest);

/// The errors of three products add up, and the gate's grows in the SiLU.
constexpr double kNetworkError = 2 * kInt8Error;

struct Routed {
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
};

Routed route(Device& device, RowKind kind, const std::vector<float>& logits, int experts, int used) {
  const int size = static_cast<int>(logits.size()) / experts;
  const std::int64_t picks = std::int64_t{size} * used;
  const ops::Routing routing{used, device.blank<std::int32_t>(picks), device.blank(picks)};
  device->run({kind, size}, ops::Route{experts, device.copy(logits), routing});
  return {device.read(routing.ids, picks), device.read(routing.weights, picks)};
}

TEST_P(RouteTest, PicksTheBestAndBreaksTiesByLowerId) {
  for (const auto& [experts, used] : {std::pair{512, 10}, {256, 8}, {8, 2}, {37, 16}, {1024, 1}, {4, 4}}) {
    std::vector<float> logits = random_values(std::int64_t{21} * experts, experts, 3);
    for (float& logit : std::span(logits).last(logits.size() / 2)) logit = std::round(logit);
    for (const RowKind kind : {RowKind::kDecode, RowKind::kPrefill}) {
      const Routed actual = route(subject(), kind, logits, experts, used);
      const Routed expected = route(reference(), kind, logits, experts, used);
      EXPECT_EQ(actual.ids, expected.ids) << experts << " experts";
      EXPECT_TRUE(is_close(actual.weights, expected.weights, used, kFloatError));
    }
  }
}

TEST_P(RouteTest, IdsStayValidWhenLogitsAreNotNumbers) {
  for (const float bad : {NAN, -NAN, -INFINITY}) {
    auto ids = route(subject(), RowKind::kDecode, std::vector(40, bad), 40, 4).ids;
    std::ranges::sort(ids);
    EXPECT_GE(ids.front(), 0);
    EXPECT_LT(ids.back(), 40);
    EXPECT_EQ(std::ranges::adjacent_find(ids), ids.end());
  }
}

struct Network {
  Network(Type gate_type, Type up_type, Type down_type, int width, int hidden, int count)
      : gate(gate_type, hidden, width, 1, count),
        up(up_type, hidden, width, 2, count),
        down(down_type, width, hidden, 3, count) {}

  [[nodiscard]] ops::FeedForward view() const { return {gate.view(), up.view(), down.view()}; }
  ops::FeedForward place(Device& device) const {
    return {device.place(gate), device.place(up), device.place(down)};
  }

  RandomMatrix gate;
  RandomMatrix up;
  RandomMatrix down;
};

struct Problem {
  const Network* routed = nullptr;
  const Network* shared = nullptr;
  int used = 0;

  [[nodiscard]] int width() const { return (routed != nullptr ? routed : shared)->down.view().rows; }
  [[nodiscard]] std::vector<float> input(int size) const {
    return random_values(std::int64_t{size} * width(), 4);
  }

  /// Every row picks expert 1, and none picks expert 0.
  [[nodiscard]] Routed routing(int size) const {
    std::mt19937 random(5);
    std::vector<std::int32_t> order(routed->gate.view().count - 1);
    Routed result{.weights = random_values(std::int64_t{size} * used, 6, 0.02F, 0.3F)};
    for (int t = 0; t < size; ++t) {
      std::iota(order.begin(), order.end(), 1);
      std::shuffle(order.begin() + 1, order.end(), random);
      std::shuffle(order.begin(), order.begin() + used, random);
      result.ids.insert(result.ids.end(), order.begin(), order.begin() + used);
    }
    return result;
  }

  std::vector<float> run(Device& device, RowKind kind, int size) const {
    ops::Experts op{.input = device.copy(input(size)), .output = device.blank(std::int64_t{size} * width())};
    if (shared != nullptr) op.shared = shared->place(device);
    if (routed != nullptr) {
      const Routed picks = routing(size);
      op.routed = routed->place(device);
      op.routing = {used, device.copy(picks.ids), device.copy(picks.weights)};
      op.shared_logit = device.copy(random_values(size, 8, 0.5F));
    }
    device->run({kind, size}, op);
    return device.read(op.output, std::int64_t{size} * width());
  }

  [[nodiscard]] std::vector<float> exact(int size) const {
    const Routed picks = routing(size);
    const std::vector<float> x = input(size);
    std::vector<float> output(x.size());
    const std::size_t n = width();
    const std::size_t k = used;
    for (std::size_t t = 0; t < x.size() / n; ++t) {
      ops::exact::routed_sum(routed->view(), std::span(picks.ids).subspan(t * k, k),
                             std::span(picks.weights).subspan(t * k, k), std::span(x).subspan(t * n, n),
                             std::span(output).subspan(t * n, n));
    }
    return output;
  }

  void check(Device& subject, Device& reference, RowKind kind, int size) const {
    const std::vector<float> actual = run(subject, kind, size);
    const std::vector<float> expected = run(reference, kind, size);
    // A gated network's rows differ in length by a factor of two, so each is measured against its own.
    for (std::size_t first = 0; first < expected.size(); first += width()) {
      EXPECT_TRUE(is_close(std::span(actual).subspan(first, width()),
                           std::span(expected).subspan(first, width()), width(), kNetworkError))
          << "row " << first / width() << " of " << size;
    }
  }
};

TEST_P(ExpertsTest, DecodeRowsHaveTheContractsBitsForEveryType) {
  for (const Type type : quant::all_types()) {
    // Rows of 10 or 12 groups do not fill the partial sums evenly.
    const int block = quant::block_size(type).values;
    const Network network(type, type, type, round_up(320, block), round_up(64, block), 4);
    const Problem problem{.routed = &network, .used = 2};
    const std::vector<float> expected = problem.exact(8);
    for (int size = 1; size <= 8; ++size) {
      const std::vector<float> actual = problem.run(subject(), RowKind::kDecode, size);
      EXPECT_TRUE(has_same_bits(actual, std::span(expected).first(actual.size())))
          << quant::name_of(type) << ", " << size << " rows";
    }
  }
}

TEST_P(ExpertsTest, DecodeRowsHaveTheContractsBitsAtRealShapes) {
  const Network networks[] = {{Type::IQ3_S, Type::IQ3_S, Type::IQ4_NL, 2560, 640, 11},
                              {Type::Q2_0, Type::Q2_0, Type::Q2_0, 2560, 640, 11},
                              {Type::Q2_0_RW, Type::Q2_0_R, Type::Q2_0_R, 2560, 640, 11},
                              {Type::IQ4_NL_R, Type::IQ4_NL_R, Type::IQ4_NL_R, 2560, 640, 11},
                              {Type::Q4_K, Type::Q6_K, Type::Q5_K, 2048, 512, 11}};
  for (const Network& network : networks) {
    const Problem problem{.routed = &network, .used = 10};
    EXPECT_TRUE(has_same_bits(problem.run(subject(), RowKind::kDecode, 1), problem.exact(1)));
  }
}

TEST_P(ExpertsTest, SeveralRowsHaveTheContractsBitsAtRealShapes) {
  const Network network(Type::IQ2_S, Type::IQ3_XXS, Type::IQ4_NL, 2560, 640, 8);
  const Problem problem{.routed = &network, .used = 2};
  EXPECT_TRUE(has_same_bits(problem.run(subject(), RowKind::kDecode, 5), problem.exact(5)));
}

TEST_P(ExpertsTest, SeveralRowsOfReorderedExpertsHaveTheContractsBitsAtRealShapes) {
  const Network network(Type::Q2_0_RW, Type::Q2_0_R, Type::IQ4_NL_R, 2560, 640, 4);
  const Problem problem{.routed = &network, .used = 2};
  EXPECT_TRUE(has_same_bits(problem.run(subject(), RowKind::kDecode, 5), problem.exact(5)));
}

TEST_P(ExpertsTest, AGpuGivesAPrefillsThinlyUsedExpertsTheContractsBits) {
  if (subject()->is_host()) GTEST_SKIP() << "only a GPU promises that";
  const Network network(Type::Q4_K, Type::IQ3_XXS, Type::Q5_1, 256, 96, 12);
  const Problem problem{.routed = &network, .used = 3};
  EXPECT_TRUE(has_same_bits(problem.run(subject(), RowKind::kPrefill, ops::kThinRows),
                            problem.exact(ops::kThinRows)));
}

TEST_P(ExpertsTest, MatchesTheReferenceWithASharedNetwork) {
  const Network routed(Type::Q4_K, Type::IQ3_XXS, Type::Q5_1, 256, 96, 12);
  const Network shared(Type::Q6_K, Type::BF16, Type::Q8_0, 256, 160, 1);
  const Problem problem{&routed, &shared, 3};
  for (const int size : {1, 10}) problem.check(subject(), reference(), RowKind::kDecode, size);
  for (const int size : {1, 7, 300}) problem.check(subject(), reference(), RowKind::kPrefill, size);
}

TEST_P(ExpertsTest, RowsThatShareExpertsKeepTheContractsBits) {
  const Network network(Type::Q4_0, Type::Q8_0, Type::Q2_0, 128, 64, 20);
  for (const int used : {1, 3, 16}) {
    const Problem problem{.routed = &network, .used = used};
    EXPECT_TRUE(has_same_bits(problem.run(subject(), RowKind::kDecode, 19), problem.exact(19))) << used;
  }
}

TEST_P(ExpertsTest, ABatchWithMorePicksThanABlockHasThreadsKeepsTheContractsBits) {
  const Network network(Type::Q8_0, Type::IQ4_NL, Type::Q4_0, 96, 32, 150);
  const Problem problem{.routed = &network, .used = 13};
  EXPECT_TRUE(has_same_bits(problem.run(subject(), RowKind::kDecode, 61), problem.exact(61)));
}

TEST_P(ExpertsTest, ALongPrefillMatchesTheReference) {
  const Network routed(Type::Q8_0, Type::Q8_0, Type::Q8_0, 128, 128, 4);
  const Network shared(Type::Q4_0, Type::Q4_0, Type::Q8_0, 128, 128, 1);
  Problem{&routed, &shared, 1}.check(subject(), reference(), RowKind::kPrefill, 2100);
}

TEST_P(ExpertsTest, PrefillsMatchTheReferenceForEveryType) {
  for (const Type type : quant::all_types()) {
    SCOPED_TRACE(quant::name_of(type));
    const Network network(type, type, type, 256, 256, 3);
    Problem{.routed = &network, .used = 2}.check(subject(), reference(), RowKind::kPrefill,
                                                 ops::kThinRows + 1);
  }
}

TEST_P(ExpertsTest, MatchesTheReferenceAtRealShapes) {
  const Network routed(Type::IQ2_S, Type::IQ2_S, Type::IQ4_NL, 2560, 640, 12);
  const Network shared(Type::Q5_K, Type::Q4_K, Type::IQ4_NL, 2560, 640, 1);
  const Problem problem{&routed, &shared, 10};
  problem.check(subject(), reference(), RowKind::kDecode, 1);
  problem.check(subject(), reference(), RowKind::kPrefill, ops::kThinRows + 1);
}

TEST_P(ExpertsTest, ADenseNetworkStandsAlone) {
  const Network dense(Type::Q4_K, Type::Q4_K, Type::Q6_K, 256, 3584, 1);
  const Problem problem{.shared = &dense};
  problem.check(subject(), reference(), RowKind::kDecode, 2);
  problem.check(subject(), reference(), RowKind::kPrefill, 9);
}

}  // namespace
}  // namespace varve::test::experts
