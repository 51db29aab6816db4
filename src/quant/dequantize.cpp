#include "quant/dequantize.h"

#include "quant/formats.h"

namespace varve::quant {
namespace {

template <class Format>
void widen_floats(const std::uint8_t* values, std::span<float> out) {
  using Stored = typename Format::Stored;
  for (std::size_t i = 0; i < out.size(); ++i)
    out[i] = Format::widen(load<Stored>(values + i * sizeof(Stored)));
}

template <class Format>
void expand_groups(const std::uint8_t* blocks, std::span<float> out) {
  constexpr int kHalf = kGroupValues / 2;
  const std::uint32_t* book = code_book(Format::kType).data();
  for (unsigned index = 0; index < out.size() / kGroupValues; ++index) {
    const Group group = unpack<Format>(blocks, index, book);
    std::int8_t codes[2][kHalf];
    __builtin_memcpy(codes, group.codes, sizeof(codes));
    for (int half = 0; half < 2; ++half) {
      const float scale = group.scale * static_cast<float>(group.steps[half]);
      const float min = group.min * static_cast<float>(group.min_steps[half]);
      float* values = &out[index * kGroupValues + half * kHalf];
      for (int i = 0; i < kHalf; ++i)
        values[i] = scale * static_cast<float>(codes[half][i] - Format::kBias) - min;
    }
  }
}

}  // namespace

void dequantize(Type type, const std::uint8_t* blocks, std::span<float> out) {
  with_format(type, [&]<class Format>(Format) {
    if constexpr (is_float(Format::kType)) {
      widen_floats<Format>(blocks, out);
    } else {
      expand_groups<Format>(blocks, out);
    }
  });
}

}  // namespace varve::quant
