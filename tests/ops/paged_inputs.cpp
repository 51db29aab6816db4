#include "ops/paged_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/half.h"

namespace varve::test {

ShuffledPages::ShuffledPages(int sequences, int tokens)
    : pages_per_sequence_(ceil_div(tokens, ops::kPageTokens)),
      pages_(static_cast<std::size_t>(sequences) * pages_per_sequence_) {
  std::iota(pages_.begin(), pages_.end(), 0);
  std::shuffle(pages_.begin(), pages_.end(), std::mt19937(tokens));
}

CacheImage CacheImage::blank(ops::KvFormat format, std::int64_t byte_count) {
  return {format, std::vector<std::uint8_t>(byte_count, 0xFF)};
}

void CacheImage::put(std::int64_t cell, std::span<const float> values) {
  std::uint8_t* at = &bytes[cell * ops::bytes_per_value(format)];
  if (format == ops::KvFormat::kF32) {
    std::memcpy(at, values.data(), values.size_bytes());
  } else {
    std::ranges::transform(values, reinterpret_cast<std::uint16_t*>(at), to_f16);
  }
}

std::vector<float> CacheImage::get(std::int64_t cell, int width) const {
  const std::uint8_t* at = &bytes[cell * ops::bytes_per_value(format)];
  std::vector<float> values(width);
  if (format == ops::KvFormat::kF32) {
    std::memcpy(values.data(), at, width * sizeof(float));
  } else {
    std::ranges::transform(std::span(reinterpret_cast<const std::uint16_t*>(at), width), values.begin(),
                           from_f16);
  }
  return values;
}

unsigned token_seed(int input, int sequence, int position) { return (position * 16 + sequence) * 8 + input; }

std::vector<float> rotation_at(int position) {
  std::vector<float> row(std::size_t{2} * kRotatedPairs);
  for (int i = 0; i < kRotatedPairs; ++i) {
    const double angle = position * std::pow(1e7, -static_cast<double>(i) / kRotatedPairs);
    row[i] = static_cast<float>(std::cos(angle));
    row[kRotatedPairs + i] = static_cast<float>(std::sin(angle));
  }
  return row;
}

std::vector<float> random_rows(const std::vector<Run>& runs, int input, int width) {
  return for_rows(runs, [&](int sequence, int position) {
    return random_values(width, token_seed(input, sequence, position));
  });
}

ops::Rotation rotations(Device& device, const std::vector<Run>& runs) {
  return {kRotatedPairs,
          device.copy(for_rows(runs, [](int, int position) { return rotation_at(position); }))};
}

}  // namespace varve::test
