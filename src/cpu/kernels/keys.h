// What attention and its indexer both do with queries and cached keys.
#pragma once

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/vector_math.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {

/// output = rope(N(x) * gain). `rotation` is one row of an ops::Rotation.
inline void normalise_and_rotate(const float* x, const float* gain, float epsilon, int width,
                                 const float* rotation, int pairs, float* output) {
  normalise(x, gain, epsilon, width, output);
  for (int i = 0; i < pairs; i += kLanes) {
    const int lanes = std::min(kLanes, pairs - i);
    const Floats first = hn::LoadN(kF32, output + i, lanes);
    const Floats second = hn::LoadN(kF32, output + pairs + i, lanes);
    const Floats cosine = hn::LoadN(kF32, rotation + i, lanes);
    const Floats sine = hn::LoadN(kF32, rotation + pairs + i, lanes);
    hn::StoreN(first * cosine - second * sine, kF32, output + i, lanes);
    hn::StoreN(first * sine + second * cosine, kF32, output + pairs + i, lanes);
  }
}

/// The address of a value in an f16 cache.
inline hwy::float16_t* f16_at(void* cache, std::int64_t cell) {
  return static_cast<hwy::float16_t*>(cache) + cell;
}

/// Values beyond the range of f16 become its largest.
inline void store_f16(const float* x, int width, hwy::float16_t* output) {
  const Floats largest = splat(65504);
  for (int i = 0; i < width; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kF16, hn::Clamp(load(x + i), hn::Neg(largest), largest)), kF16, output + i);
  }
}

/// scores[q, k] = queries[q] . the key at cells[k]
struct KeyScores {
  const float* queries = nullptr;  ///< [query_count, width]
  int query_count = 0;
  int width = 0;
  void* cache = nullptr;
  float* panel = nullptr;  ///< Scratch of width * kGemmColumns.

  /// Takes kGemmColumns cells.
  void compute(const std::int64_t* cells, float* scores, int scores_stride) const {
    for (int first = 0; first < kGemmColumns; first += kLanes) {
      LaneRows keys;
      for (int lane = 0; lane < kLanes; ++lane) {
        keys.start[lane] = reinterpret_cast<const std::uint8_t*>(f16_at(cache, cells[first + lane]));
      }
      transpose_floats(quant::Type::F16, keys, {0, width}, panel + first, kGemmColumns);
    }
    gemm({.rows = query_count,
          .columns = kGemmColumns,
          .depth = width,
          .a = queries,
          .a_stride = width,
          .b = panel,
          .b_stride = kGemmColumns,
          .c = scores,
          .c_stride = scores_stride});
  }
};

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
