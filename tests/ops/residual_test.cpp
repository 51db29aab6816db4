#include "ops/harness.h"

namespace varve::test::residual {
namespace {

using ops::RowKind;
using quant::Type;

VARVE_OP_SUITE(ResidualTest);

constexpr float kEpsilon = 1e-6F;

struct Outputs {
  std::vector<float> residual;
  std::vector<float> mixed;
  std::vector<float> write_weights;
};

Outputs read_residual(Device& device, RowKind kind, int size, int width, bool pending) {
  const std::int64_t count = std::int64_t{size} * width;
  const ops::AddRmsNorm op{.width = width,
                           .epsilon = kEpsilon,
                           .residual = device.copy(random_values(count, 1)),
                           .write = {pending ? device.copy(random_values(count, 2)) : nullptr},
                           .norm_weight = device.copy(random_norm_weights(width, 3)),
                           .output = device.blank(count)};
  device->run({kind, size}, op);
  return {device.read(op.residual, count), device.read(op.output, count)};
}

TEST_P(ResidualTest, EveryStreamStartsAsTheEmbedding) {
  constexpr int kRows = 3;
  Device& device = subject();
  for (const auto& [hc_count, width] : {std::pair{1, 32}, {4, 2560}}) {
    const std::vector<float> embedding = random_values(std::int64_t{kRows} * width, 1);
    std::vector<float> expected;
    for (int stream = 0; stream < kRows * hc_count; ++stream)
      std::copy_n(&embedding[std::size_t{1} * (stream / hc_count) * width], width,
                  std::back_inserter(expected));
    const ops::FillStreams op{hc_count, width, device.copy(embedding), device.blank(std::ssize(expected))};
    device->run({ops::RowKind::kPrefill, kRows}, op);
    EXPECT_EQ(device.read(op.residual, std::ssize(expected)), expected);
  }
}

TEST_P(ResidualTest, OneStream) {
  for (const int width : {32, 2048, 5120}) {
    for (const RowKind kind : {RowKind::kDecode, RowKind::kPrefill}) {
      for (const bool pending : {false, true}) {
        const Outputs actual = read_residual(subject(), kind, 5, width, pending);
        const Outputs expected = read_residual(reference(), kind, 5, width, pending);
        EXPECT_TRUE(is_close(actual.residual, expected.residual, width, kFloatError));
        EXPECT_TRUE(is_close(actual.mixed, expected.mixed, width, kFloatError));
      }
    }
  }
}

struct Mixer {
  Mixer(int hc_count, int width, int rank, Type type, Type inject_type)
      : hc_count(hc_count),
        width(width),
        down(type, rank, hc_count * width, 1),
        up(quant::block_size(type).values <= rank ? type : Type::Q8_0, hc_count * width, rank, 2),
        inject(inject_type, hc_count, hc_count * width, 3) {}

  Outputs run(Device& device, RowKind kind, int size, bool between_blocks) const {
    const std::int64_t count = std::int64_t{size} * width;
    const std::int64_t weights = std::int64_t{size} * hc_count;
    ops::HyperConnection op{
        .hc_count = hc_count,
        .width = width,
        .epsilon = kEpsilon,
        .residual = device.copy(random_values(count * hc_count, 4)),
        .norm_weight = device.copy(random_values(std::int64_t{hc_count} * width, 5, 0.5F, 2)),
        .down = device.place(down),
        .up = device.place(up),
        .output = device.blank(count)};
    if (between_blocks) {
      op.write = {device.copy(random_values(count, 6)), device.copy(random_norm_weights(weights, 7))};
      op.inject = device.place(inject);
      op.write_weights = device.blank(weights);
    }
    device->run({kind, size}, op);
    return {device.read(op.residual, count * hc_count), device.read(op.output, count),
            between_blocks ? device.read(op.write_weights, weights) : std::vector<float>{}};
  }

  void check(Device& subject, Device& reference, RowKind kind, int size, bool between_blocks) const {
    SCOPED_TRACE(testing::Message() << quant::name_of(down.view().type) << ", " << size << " rows of "
                                    << width);
    const Outputs actual = run(subject, kind, size, between_blocks);
    const Outputs expected = run(reference, kind, size, between_blocks);
    const auto bound_for = [](const RandomMatrix& matrix) {
      return quant::is_float(matrix.view().type) ? kF16Error : kInt8Error;
    };
    EXPECT_TRUE(is_close(actual.residual, expected.residual, width, kFloatError));
    EXPECT_TRUE(is_close(actual.mixed, expected.mixed, width, bound_for(down)));
    if (!between_blocks) return;
    EXPECT_TRUE(is_close(actual.write_weights, expected.write_weights, hc_count,
                         std::min(bound_for(down), bound_for(inject))));
  }

  int hc_count;
  int width;
  RandomMatrix down;
  RandomMatrix up;
  RandomMatrix inject;
};

TEST_P(ResidualTest, SeveralStreams) {
  const Mixer mixers[] = {{4, 256, 64, Type::Q8_0, Type::F32},
                          {4, 256, 32, Type::BF16, Type::BF16},
                          {4, 512, 32, Type::BF16, Type::F32},  // Its product with `down` comes in parts.

                          {4, 96, 96, Type::BF16, Type::Q8_0},
                          {4, 320, 32, Type::Q4_K, Type::Q8_0},  // Its blocks straddle the streams.
                          {2, 96, 96, Type::F16, Type::F32}};
  for (const Mixer& mixer : mixers) {
    for (const bool between_blocks : {false, true}) {
      mixer.check(subject(), reference(), RowKind::kDecode, 13, between_blocks);
      mixer.check(subject(), reference(), RowKind::kPrefill, 37, between_blocks);
    }
  }
}

TEST_P(ResidualTest, SeveralStreamsAtRealShapes) {
  for (const Type type : {Type::BF16, Type::Q8_0}) {
    const Mixer mixer(4, 2560, 320, type, Type::BF16);
    mixer.check(subject(), reference(), RowKind::kDecode, 2, true);
    mixer.check(subject(), reference(), RowKind::kPrefill, 9, true);
  }
}

TEST_P(ResidualTest, ADecodeRowDoesNotDependOnItsBatch) {
  const Mixer mixer(4, 256, 64, Type::Q8_0, Type::BF16);
  const Outputs alone = mixer.run(subject(), RowKind::kDecode, 1, true);
  const Outputs together = mixer.run(subject(), RowKind::kDecode, 8, true);
  EXPECT_TRUE(has_same_bits(alone.mixed, std::span(together.mixed).first(256)));
  EXPECT_TRUE(has_same_bits(alone.write_weights, std::span(together.write_weights).first(4)));
}

}  // namespace
}  // namespace varve::test::residual
