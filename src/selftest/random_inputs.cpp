#include "selftest/random_inputs.h"

#include <cmath>
#include <cstring>
#include <random>

#include "base/half.h"
#include "quant/dequantize.h"
#include "quant/reorder.h"

namespace varve::selftest {
namespace {

using quant::Type;

void put_f16(std::uint8_t* at, float value) {
  const std::uint16_t half = to_f16(value);
  std::memcpy(at, &half, sizeof(half));
}

/// Makes the block's weights proportional to `scale`. A float type's block is one weight.
void set_scale(Type type, std::uint8_t* block, float scale) {
  switch (type) {
    case Type::F32:
      std::memcpy(block, &scale, sizeof(scale));
      return;
    case Type::BF16:
      std::memcpy(block, reinterpret_cast<const std::uint8_t*>(&scale) + 2, 2);
      return;
    case Type::MXFP4:
      block[0] = static_cast<std::uint8_t>(128 + std::lround(std::log2(std::abs(scale))));
      return;
    case Type::IQ1_M:
      for (int i = 0; i < 4; ++i)
        block[49 + 2 * i] = (block[49 + 2 * i] & 15) | (to_f16(scale) >> (4 * i) & 15) << 4;
      return;
    case Type::Q2_K:
      put_f16(block + 80, scale);
      return put_f16(block + 82, 1.5F * scale);
    case Type::Q3_K:
      return put_f16(block + 108, scale);
    case Type::Q6_K:
      return put_f16(block + 208, scale);
    case Type::Q4_1:
    case Type::Q5_1:
      put_f16(block + 2, (type == Type::Q4_1 ? -7.5F : -15.5F) * scale);
      return put_f16(block, scale);
    case Type::Q4_K:
    case Type::Q5_K:
      put_f16(block + 2, (type == Type::Q4_K ? 7.5F : 15.5F) * scale);
      return put_f16(block, scale);
    default:
      return put_f16(block, scale);
  }
}

std::vector<std::uint8_t> random_blocks(Type type, int values, float scale, std::mt19937& random) {
  if (const Type source = quant::file_type_of(type); source != type) {
    std::vector<std::uint8_t> blocks = random_blocks(source, values, scale, random);
    quant::reorder(type, blocks);
    return blocks;
  }
  std::vector<std::uint8_t> bytes(quant::bytes_of(type, values));
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
  std::uniform_real_distribution<float> spread(0.5F, 1.5F);
  for (std::size_t at = 0; at < bytes.size(); at += quant::block_size(type).bytes) {
    set_scale(type, &bytes[at], (random() % 2 == 0 ? scale : -scale) * spread(random));
  }
  return bytes;
}

float rms_at_unit_scale(Type type, std::mt19937& random) {
  std::vector<float> values(4096);
  quant::dequantize(type, random_blocks(type, static_cast<int>(values.size()), 1, random).data(), values);
  float square = 0;
  for (const float value : values) square += value * value / static_cast<float>(values.size());
  return std::sqrt(square);
}

}  // namespace

std::vector<float> random_values(std::int64_t count, unsigned seed, float deviation, float mean) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

RandomMatrix::RandomMatrix(Type type, int rows, int columns, unsigned seed, int count)
    : view_{.type = type, .rows = rows, .columns = columns, .count = count} {
  std::mt19937 random(seed);
  const float scale = 1 / (rms_at_unit_scale(type, random) * std::sqrt(static_cast<float>(columns)));
  // Each row is a window into one pool, which makes a matrix of the real size quick to build.
  constexpr int kSpareValues = 1 << 18;
  const auto [block_values, block_bytes] = quant::block_size(type);
  const std::vector<std::uint8_t> pool = random_blocks(type, columns + kSpareValues, scale, random);
  bytes_.resize(view_.bytes());
  for (std::size_t at = 0; at < bytes_.size(); at += view_.row_bytes()) {
    std::memcpy(&bytes_[at], &pool[random() % (kSpareValues / block_values) * block_bytes],
                view_.row_bytes());
  }
  view_.data = bytes_.data();
  view_.stride = view_.row_bytes() * rows;
}

}  // namespace varve::selftest
