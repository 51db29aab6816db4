#include "ops/exact_expert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "quant/dequantize.h"
#include "quant/formats.h"

namespace varve::ops::exact {
namespace {

using quant::kGroupValues;

struct InputGroup {
  float step = 0;
  std::array<int, kGroupValues> codes{};
};

std::vector<InputGroup> quantized(std::span<const float> input) {
  std::vector<InputGroup> groups(input.size() / kGroupValues);
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const auto values = input.subspan(g * kGroupValues, kGroupValues);
    float peak = 0;
    for (const float value : values) peak = std::max(peak, std::abs(value));
    groups[g].step = input_scale(peak);
    for (int i = 0; i < kGroupValues; ++i) groups[g].codes[i] = input_code(values[i], input_multiplier(peak));
  }
  return groups;
}

float folded(std::span<float> sums) {
  for (std::size_t half = sums.size() / 2; half > 0; half /= 2) {
    for (std::size_t j = 0; j < half; ++j) sums[j] += sums[j + half];
  }
  return sums[0];
}

template <class Format>
float quantised_dot(const std::uint8_t* row, std::span<const InputGroup> input) {
  std::array<float, kGroupSums> sums{};
  for (int g = 0; g < std::ssize(input); ++g) {
    const quant::Group group = quant::unpack<Format>(row, g, quant::code_book(Format::kType).data());
    int dot = 0;
    int min_dot = 0;
    for (int i = 0; i < kGroupValues; ++i) {
      dot += group.steps[i / 16] * (group.code(i) - Format::kBias) * input[g].codes[i];
      min_dot += group.min_steps[i / 16] * input[g].codes[i];
    }
    sums[g % kGroupSums] += Format::kHasMin ? group_term(input[g].step, group.scale, dot, group.min, min_dot)
                                            : group_term(input[g].step, group.scale, dot);
  }
  return folded(sums);
}

float float_dot(quant::Type type, const std::uint8_t* row, std::span<const float> input) {
  std::vector<float> weights(input.size());
  quant::dequantize(type, row, weights);
  std::array<float, kFloatSums> sums{};
  for (std::size_t i = 0; i < input.size(); ++i) sums[i % kFloatSums] += weights[i] * input[i];
  return folded(sums);
}

std::vector<float> multiply(const Matrix& matrix, std::span<const float> input) {
  const std::vector<InputGroup> groups = quantized(input);
  std::vector<float> output(matrix.rows);
  for (int row = 0; row < matrix.rows; ++row) {
    quant::with_format(matrix.type, [&](auto format) {
      using Format = decltype(format);
      if constexpr (quant::is_float(Format::kType)) {
        output[row] = float_dot(matrix.type, matrix.row(row), input);
      } else {
        output[row] = quantised_dot<Format>(matrix.row(row), groups);
      }
    });
  }
  return output;
}

}  // namespace

void routed_sum(const FeedForward& experts, std::span<const std::int32_t> ids, std::span<const float> weights,
                std::span<const float> input, std::span<float> output) {
  std::ranges::fill(output, 0.0F);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const FeedForward expert = experts[ids[i]];
    std::vector<float> hidden = multiply(expert.gate, input);
    std::ranges::transform(hidden, multiply(expert.up, input), hidden.begin(), swiglu);
    const std::vector<float> result = multiply(expert.down, hidden);
    for (std::size_t j = 0; j < output.size(); ++j) output[j] += weights[i] * result[j];
  }
}

}  // namespace varve::ops::exact
