#include "ops/kv_encoding.h"

#include <algorithm>
#include <cstring>

namespace varve::ops {
namespace {

constexpr std::size_t kQ4Bytes = kQ4Group / 2;

void encode_int8(std::span<const float> x, std::uint8_t* codes, std::uint16_t* scales) {
  for (; !x.empty(); x = x.subspan(kInt8Group)) {
    float peak = 0;
    for (const float value : x.first(kInt8Group)) peak = std::max(peak, std::abs(value));
    const std::uint16_t scale = *scales++ = int8_scale(peak);
    for (const float value : x.first(kInt8Group))
      *codes++ = static_cast<std::uint8_t>(int8_code(value, scale));
  }
}

void encode_q4(std::span<const float> x, std::uint8_t* codes, std::uint16_t* scales) {
  for (; !x.empty(); x = x.subspan(kQ4Group)) {
    std::uint32_t rank = 0;
    for (const float value : x.first(kQ4Group)) rank = std::max(rank, q4_rank(value));
    const float step = q4_step(rank);
    *scales++ = to_f16(step);
    for (std::size_t i = 0; i < kQ4Bytes; ++i) {
      *codes++ = static_cast<std::uint8_t>(q4_code(x[i], step) | q4_code(x[i + kQ4Bytes], step) << 4);
    }
  }
}

}  // namespace

void hadamard(std::span<float> x) {
  for (std::size_t bit = 1; bit < x.size(); bit *= 2) {
    for (std::size_t first = 0; first < x.size(); first += 2 * bit) {
      for (std::size_t i = first; i < first + bit; ++i) {
        const float low = x[i];
        x[i] = low + x[i + bit];
        x[i + bit] = low - x[i + bit];
      }
    }
  }
  const float scale = 1 / std::sqrt(static_cast<float>(x.size()));
  for (float& value : x) value *= scale;
}

void encode(Encoding encoding, std::span<const float> x, std::uint8_t* codes, std::uint16_t* scales) {
  switch (encoding) {
    case Encoding::kF32:
      std::memcpy(codes, x.data(), x.size_bytes());
      break;
    case Encoding::kF16:
      std::ranges::transform(x, reinterpret_cast<std::uint16_t*>(codes), to_f16);
      break;
    case Encoding::kInt8:
      encode_int8(x, codes, scales);
      break;
    case Encoding::kQ4:
      encode_q4(x, codes, scales);
      break;
  }
}

void decode(Encoding encoding, const std::uint8_t* codes, const std::uint16_t* scales, std::span<float> x) {
  switch (encoding) {
    case Encoding::kF32:
      std::memcpy(x.data(), codes, x.size_bytes());
      break;
    case Encoding::kF16:
      std::ranges::transform(std::span(reinterpret_cast<const std::uint16_t*>(codes), x.size()), x.begin(),
                             from_f16);
      break;
    case Encoding::kInt8:
      for (std::size_t i = 0; i < x.size(); ++i) {
        x[i] = from_f16(scales[i / kInt8Group]) * static_cast<float>(static_cast<std::int8_t>(codes[i]));
      }
      break;
    case Encoding::kQ4:
      for (std::size_t i = 0; i < x.size(); ++i) {
        const int code = codes[i / kQ4Group * kQ4Bytes + i % kQ4Bytes] >> (i / kQ4Bytes % 2 * 4) & 15;
        x[i] = from_f16(scales[i / kQ4Group]) * static_cast<float>(code - kQ4Bias);
      }
      break;
  }
}

}  // namespace varve::ops
