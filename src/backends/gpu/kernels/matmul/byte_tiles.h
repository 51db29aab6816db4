// row_dot.h's sums for up to eight input rows, with the same bits, from NVIDIA's integer matrix units.
//
// A wave takes eight rows of weights. Each row has four lanes, and each of those unpacks whole groups. A row
// of the other factor holds one group of one input row, and zeros where the other three groups would meet it.
// So one product serves two input rows, and gives each lane the dots of its own group.
#pragma once

#include "backends/gpu/kernels/matmul/row_dot.h"

namespace varve::gpu::VARVE_TARGET {

/// The groups by which a staged input row is padded, so that two adjacent rows lie in different banks.
constexpr int byte_tile_padding(int columns) { return (4 - columns / quant::kGroupValues) & 7; }

#ifndef VARVE_AMD

/// A lane's two of the eight partial sums, for each input row.
template <class Format>
class ByteTileSums {
 public:
  static constexpr int kRowLanes = 4;
  static constexpr int kMostRows = 8;

  /// As StagedInput::accumulate. `first_group` is a multiple of 8.
  VARVE_DEVICE void accumulate(const StagedInput& input, const std::uint8_t* weights, int first_group,
                               int groups, unsigned lane, const quant::SpacedBook& book) {
    constexpr int kGroups = ops::exact::kGroupSums;
    constexpr bool kIsWhole = Format::kBlockValues == kGroups * quant::kGroupValues;
    const int share = static_cast<int>(lane % kRowLanes);
    const bool gives_input = lane / (2 * kRowLanes) == lane % kRowLanes;
    const int pitch = input.row_groups();
    const InputGroup* inputs = wave::settled_shared(input.groups() + first_group + share);
    weights = wave::settled_shared(weights);
    // The lanes that give no input keep their zeros.
    Pack<std::uint32_t, 4> codes[2][2] = {};

    VARVE_UNROLL_BY(1)
    for (; groups > 0;
         groups -= kGroups, inputs += kGroups,
         weights += kGroups * quant::kGroupValues / Format::kBlockValues * Format::kBlockBytes) {
      quant::Group own[2];
      VARVE_UNROLL
      for (int part = 0; part < 2; ++part) {
        const int index = part * kRowLanes + share;
        own[part] = without_bias<Format>(
            unpack_group<Format>(weights, kIsWhole ? index : std::min(index, groups - 1), book));
      }
      VARVE_UNROLL
      for (int row = 0; row < kMostRows; row += 2) {
        if (row > 0 && row >= input.rows()) break;
        VARVE_UNROLL
        for (int part = 0; part < 2; ++part) {
          const InputGroup* pair = inputs + row * pitch + part * kRowLanes;
          int dots[2][2] = {};
          VARVE_UNROLL
          for (int half = 0; half < 2; ++half) {
            if (gives_input)
              codes[part][half] = load_pack<4>(pair[lane / kRowLanes % 2 * pitch].codes + 4 * half);
            VARVE_UNROLL
            for (int i = 0; i < 4; ++i)
              wave::multiply_bytes(dots[half], own[part].codes[4 * half + i], codes[part][half][i]);
          }
          VARVE_UNROLL
          for (int i = 0; i < 2; ++i) {
            const float term = term_of_dots<Format>(own[part], pair[i * pitch], dots[0][i], dots[1][i]);
            if (kIsWhole || part * kRowLanes + share < groups) parts_[part][row + i] += term;
          }
        }
      }
    }
  }

  /// Gives the results of the input rows 2 * (lane % 4) and the next, and clears the sums.
  VARVE_DEVICE Pack<float, 2> take() {
    float values[kMostRows];
    VARVE_UNROLL
    for (int row = 0; row < kMostRows; ++row)
      values[row] = std::exchange(parts_[0][row], 0.0F) + std::exchange(parts_[1][row], 0.0F);
    keep_half<4>(values, 2);
    keep_half<2>(values, 1);
    return {{values[0], values[1]}};
  }

 private:
  float parts_[2][kMostRows] = {};
};

#endif

}  // namespace varve::gpu::VARVE_TARGET
