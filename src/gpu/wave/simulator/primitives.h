// The primitives of wave.h on the lane simulator. wave/cuda/primitives.h says what each one does.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "gpu/wave/simulator/lanes.h"

#define VARVE_DEVICE inline
#define VARVE_KERNEL(threads, blocks)
#define VARVE_ARGUMENT(Type) const Type

namespace varve::gpu::VARVE_TARGET::wave {

inline int thread() { return lanes::place.thread; }
inline int threads() { return lanes::place.shape.threads; }
inline int block_x() { return lanes::place.block.x; }
inline int block_y() { return lanes::place.block.y; }
inline int block_z() { return lanes::place.block.z; }
inline int blocks_x() { return lanes::place.shape.blocks.x; }

template <class T = std::uint8_t>
T* shared() {
  return reinterpret_cast<T*>(lanes::place.shared);
}

/// Every lane's value, by lane.
template <class T>
auto gather(const T& value) {
  static_assert(sizeof(T) <= lanes::kMailBytes);
  return [slots = lanes::exchange(&value, sizeof(T))](int lane) -> const T& {
    return *reinterpret_cast<const T*>(slots + std::ptrdiff_t{lanes::kMailBytes} * lane);
  };
}

using lanes::await_inputs;
using lanes::commit_copies;
using lanes::sync_block;
inline void sync_wave() { gather(0); }

template <class T>
T shuffle(T value, int from_lane) {
  return gather(value)(from_lane % kLanes);
}
template <class T>
T shuffle_xor(T value, int mask) {
  return shuffle(value, thread() ^ mask);
}

inline std::uint32_t ballot(bool vote) {
  const auto votes = gather(vote);
  std::uint32_t bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= (votes(lane) ? 1U : 0U) << lane;
  return bits;
}

inline std::uint32_t max_unsigned(std::uint32_t value) {
  const auto values = gather(value);
  for (int lane = 0; lane < kLanes; ++lane) value = std::max(value, values(lane));
  return value;
}

inline int atomic_add(int* target, int value) { return (*target += value) - value; }

inline int count_bits(std::uint32_t bits) { return std::popcount(bits); }

inline int dot4(std::uint32_t a, std::uint32_t b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return sum;
}

inline float fast_exp(float x) { return std::exp(x); }
inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_reciprocal(float x) { return 1 / x; }
inline float fast_rsqrt(float x) { return 1 / std::sqrt(x); }

inline std::uint32_t pack_halves(float low, float high) {
  const auto round = [](float x) -> std::uint32_t { return std::isnan(x) ? 0x7FFF : to_f16(x); };
  return round(low) | round(high) << 16;
}

template <int kBias>
Pack<std::uint32_t, 2> scale_codes(std::uint32_t codes, std::uint32_t scale, std::uint32_t offset) {
  const auto value = [&](int i) {
    return static_cast<float>(static_cast<std::int8_t>(codes >> (8 * i)) - kBias) *
               from_f16(static_cast<Half>(scale)) +
           from_f16(static_cast<Half>(offset));
  };
  return {{pack_halves(value(0), value(1)), pack_halves(value(2), value(3))}};
}

inline void copy_async(void* to, const void* from, bool valid = true) {
  lanes::copy_async(to, valid ? from : nullptr);
}

template <int kPending = 0>
void await_copies() {
  lanes::await_copies(kPending);
}

inline void prefetch(const void* /*at*/) {}
inline void prefetch_range(const std::uint8_t* /*at*/, int /*bytes*/) {}

}  // namespace varve::gpu::VARVE_TARGET::wave

#include "gpu/wave/fragments.h"

namespace varve::gpu::VARVE_TARGET::wave {

template <Side kSide, bool kTransposed = false, class Locator>
Factor<kSide> load_factor_from(const Locator& piece_at) {
  const auto at = [&](int line, int term) -> std::uint32_t {
    const int column = kTransposed ? line : term;
    return load_pack<8>(piece_at(kTransposed ? term : line, column / 8))[column % 8];
  };
  Factor<kSide> factor{};
  for (int slot = 0; slot < 2; ++slot) {
    for (int word = 0; word < 2; ++word) {
      const int term = factor.term(factor.share(), word);
      factor.pair(slot, word) = at(factor.line(slot), term) | at(factor.line(slot), term + 1) << 16;
    }
  }
  return factor;
}

inline void multiply_add(Sums& sums, Left left, Right right) {
  struct Terms {
    float left[2][4];
    float right[2][4];
  } own{};
  for (int slot = 0; slot < 2; ++slot) {
    for (int term = 0; term < 4; ++term) {
      own.left[slot][term] = from_f16(static_cast<Half>(left.pair(slot, term / 2) >> (term % 2 * 16)));
      own.right[slot][term] = from_f16(static_cast<Half>(right.pair(slot, term / 2) >> (term % 2 * 16)));
    }
  }
  const auto all = gather(own);
  for (int i = 0; i < Sums::kCount; ++i) {
    const int row = Sums::row(i);
    const int column = Sums::column(i);
    float terms[4] = {};
    for (int share = 0; share < Left::kShares; ++share) {
      const float* a = all(row % 8 * Left::kShares + share).left[row / 8];
      const float* b = all(column % 8 * Left::kShares + share).right[column / 8];
      for (int term = 0; term < 4; ++term) terms[term] += a[term] * b[term];
    }
    sums.value[i] += (terms[0] + terms[1]) + (terms[2] + terms[3]);
  }
}

}  // namespace varve::gpu::VARVE_TARGET::wave
