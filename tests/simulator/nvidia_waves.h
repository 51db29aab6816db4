// The wave-wide calls of an NVIDIA GPU, on the lane simulator.
#pragma once

#include <utility>

#include "backends/gpu/target/fragments.h"

namespace varve::gpu::VARVE_TARGET::wave {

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

inline void multiply_bytes(int (&sums)[2], std::uint32_t left, std::uint32_t right) {
  const auto all = gather(Pack<std::uint32_t, 2>{{left, right}});
  const int lane = thread() % kLanes;
  for (int i = 0; i < 2; ++i) {
    for (int word = 0; word < 4; ++word)
      sums[i] = dot4(all(lane / 4 * 4 + word)[0], all((lane % 4 * 2 + i) * 4 + word)[1], sums[i]);
  }
}

inline void multiply_add(Sums& sums, Left left, Right right) {
  const auto all = gather(std::pair(left, right));
  // The first lane goes on first, and multiplies for all.
  thread_local float product[kTile][kTile];
  if (thread() % kLanes == 0) {
    float a[kTile][Left::kShares][4];
    float b[Left::kShares][4][kTile];
    for (int line = 0; line < kTile; ++line) {
      for (int share = 0; share < Left::kShares; ++share) {
        auto [row, column] = all(line % 8 * Left::kShares + share);
        for (int term = 0; term < 4; ++term) {
          a[line][share][term] = lanes::half_values[row.pair(line / 8, term / 2) >> (term % 2 * 16) & 0xFFFF];
          b[share][term][line] =
              lanes::half_values[column.pair(line / 8, term / 2) >> (term % 2 * 16) & 0xFFFF];
        }
      }
    }
    for (int row = 0; row < kTile; ++row) {
      float terms[4][kTile] = {};
      for (int share = 0; share < Left::kShares; ++share) {
        for (int term = 0; term < 4; ++term) {
          for (int i = 0; i < kTile; ++i) terms[term][i] += a[row][share][term] * b[share][term][i];
        }
      }
      for (int i = 0; i < kTile; ++i)
        product[row][i] = (terms[0][i] + terms[1][i]) + (terms[2][i] + terms[3][i]);
    }
  }
  for (int i = 0; i < Sums::kCount; ++i) sums.value[i] += product[Sums::row(i)][Sums::column(i)];
}

}  // namespace varve::gpu::VARVE_TARGET::wave
