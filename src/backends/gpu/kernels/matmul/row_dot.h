// The dot product of a row of weights with a few inputs, all in shared memory, by 4 to 32 lanes.
// With 8 lanes, this is the order of ops/exact_expert.h; and with 4, each of which then keeps two sums.
#pragma once

#include "backends/gpu/kernels/matmul/input_groups.h"
#include "backends/gpu/kernels/matmul/octet.h"
#include "backends/gpu/kernels/matmul/unpack.h"
#include "backends/gpu/wave/copy_queue.h"

namespace varve::gpu::VARVE_TARGET {

/// For several input rows, it is cheaper to take the bias out of the codes than out of each row's sums.
template <class Format>
VARVE_DEVICE quant::Group without_bias(quant::Group weights) {
  if constexpr (Format::kBias != 0) {
    VARVE_UNROLL
    for (std::uint32_t& codes : weights.codes)
      codes = (codes + (0x80 - Format::kBias) * 0x01010101U) ^ 0x80808080U;
  }
  return weights;
}

/// ops::exact::group_term, from the dots of the two halves' codes.
template <class Format>
VARVE_DEVICE float term_of_dots(const quant::Group& weights, const InputGroup& input, int first, int second) {
  const int dot = weights.steps[0] * first + weights.steps[1] * second;
  if constexpr (Format::kHasMin && Format::kType != quant::Type::Q2_K) {
    // Both halves have the same steps.
    const InputGroup::Whole whole = input.whole;
    return ops::exact::group_term(whole.step, weights.scale, dot, weights.min,
                                  weights.min_steps[0] * whole.sum);
  }
  const InputGroup::Halves header = input.halves;
  const int min_dot = weights.min_steps[0] * header.sums[0] + weights.min_steps[1] * header.sums[1];
  return Format::kHasMin ? ops::exact::group_term(header.step, weights.scale, dot, weights.min, min_dot)
                         : ops::exact::group_term(header.step, weights.scale, dot);
}

/// Some rows of a product's input in shared memory: floats for float weights, else InputGroups.
class StagedInput {
 public:
  static constexpr int row_bytes(int columns, bool as_floats) {
    if (!as_floats) return static_cast<int>(InputGroup::bytes_for(columns));
    return needs_halves(columns) ? columns / quant::kGroupValues * int{sizeof(HalfGroup)} : 4 * columns;
  }

  /// The last rows are multiplied in pairs, since a branch for each would keep them from overlapping. So the
  /// memory must have room for this many.
  static constexpr int padded(int rows) { return rows <= 4 ? rows : round_up(rows, 2); }

  /// Whether a row may have only four lanes.
  static constexpr bool has_short_blocks(quant::Type type) {
    return !quant::is_float(type) && quant::block_size(type).values <= 4 * quant::kGroupValues;
  }

  /// A lane's partial sums for each of `kRows` input rows.
  template <class Format, int kRows>
  struct Sums {
    static constexpr int kParts = quant::is_float(Format::kType)    ? 4
                                  : has_short_blocks(Format::kType) ? 2
                                                                    : 1;

    float parts[kParts][kRows] = {};

    VARVE_DEVICE void clear() {
      VARVE_UNROLL
      for (int i = 0; i < kParts * kRows; ++i) parts[i / kRows][i % kRows] = 0;
    }
  };

  /// `padding` counts the unused groups after each row of InputGroups.
  VARVE_DEVICE StagedInput(std::uint8_t* memory, int rows, int columns, int padding = 0)
      : memory_(memory), rows_(rows), columns_(columns), padding_(padding) {}

  [[nodiscard]] VARVE_DEVICE int rows() const { return rows_; }
  [[nodiscard]] VARVE_DEVICE InputGroup* groups() const { return reinterpret_cast<InputGroup*>(memory_); }
  [[nodiscard]] VARVE_DEVICE int row_groups() const { return columns_ / quant::kGroupValues + padding_; }

  /// Whether `row` and all after it are left out.
  [[nodiscard]] VARVE_DEVICE bool ends_at(int row) const {
    return row > 0 && (row < 4 || row % 2 == 0) && row >= rows_;
  }

  /// All `threads` of the block fill it. Lane i names the input's row that becomes row i. The thread's copies
  /// must then be awaited, and a barrier must follow.
  VARVE_DEVICE void fill(const Input& input, const InputGroup* rounded, bool as_floats, int input_row,
                         int threads) const {
    if (rounded != nullptr && !as_floats) return copy(rounded, input_row, threads);
    const int row_quads = columns_ / 4;
    const auto source = [&](int quad) {
      const int row = rows_ == 1 ? 0 : quad / row_quads;
      return std::int64_t{wave::shuffle(input_row, row) - row} * row_quads + quad;
    };
    if (rows_ * row_quads <= threads) return fill_by<1>(input, as_floats, source, threads);
    if (rows_ * row_quads <= 2 * threads) return fill_by<2>(input, as_floats, source, threads);
    fill_by<4>(input, as_floats, source, threads);
  }

  /// Adds this lane's groups, of the `groups` that start at `first_group` and lie at `weights`, to each input
  /// row's `sums`. The weights are unpacked once for all of them.
  template <class Format, int kRows>
  VARVE_DEVICE void accumulate(Sums<Format, kRows>& sums, const std::uint8_t* weights, int first_group,
                               int groups, int lane, int lanes, const quant::SpacedBook& book) const {
    if constexpr (quant::is_float(Format::kType)) {
      const auto* stored = reinterpret_cast<const typename Format::Stored*>(weights);
      [[maybe_unused]] constexpr int kUnrolled = kRows == 1 ? 4 : 1;
      VARVE_UNROLL_BY(kUnrolled)
      for (int quad = lane; quad < groups * quant::kGroupWords; quad += lanes) {
        const auto w = load_pack<4>(stored + 4 * quad);
        int first = first_group * quant::kGroupWords + quad;
        if (kRows > 1) first = wave::afresh(first);
        VARVE_UNROLL
        for (int row = 0; row < kRows; ++row) {
          if (ends_at(row)) break;
          const int at = row * (columns_ / 4) + first;
          const Quad values = needs_halves(columns_) ? widen(at) : floats()[at];
          VARVE_UNROLL
          for (int i = 0; i < 4; ++i) sums.parts[i][row] += Format::widen(w[i]) * values[i];
        }
      }
    } else {
      // A lane has the same group of every block, so what follows from that is worked out once.
      constexpr unsigned kGroups = Format::kBlockValues / quant::kGroupValues;
      const std::uint8_t* block = wave::settled_shared(weights + lane / kGroups * Format::kBlockBytes);
      const InputGroup* input = wave::settled_shared(this->groups() + first_group + lane);
      VARVE_UNROLL_BY(1)
      for (; groups > lane; groups -= lanes, input += lanes, block += lanes / kGroups * Format::kBlockBytes)
        anew<kRows>().add_group(sums, unpack_group<Format>(block, lane % kGroups, book), input, lanes == 4);
    }
  }

  /// One input row's result, from its lanes' sums. They lie 2 to the power of `lane_bits` apart.
  template <class Format>
  VARVE_DEVICE static float fold(const Sums<Format, 1>& sums, int lane_bits) {
    return fold_parts(sums, lane_bits, [&](float (&values)[1]) {
      values[0] += wave::shuffle_xor(values[0], 16);
      values[0] += wave::shuffle_xor(values[0], 8);
      if (lane_bits < 3) values[0] = fold_quad(values[0] + wave::shuffle_xor(values[0], 4), lane_bits);
    })[0];
  }

  /// The same for eight rows, with the same bits. In each round a lane keeps half of its rows. It ends with
  /// row lane / 4; or, if `lane_bits` is 3, with the two rows from lane / 8 * 2.
  template <class Format>
  VARVE_DEVICE static Pack<float, 2> fold(const Sums<Format, 8>& sums, int lane_bits) {
    return fold_parts(sums, lane_bits, [&](float (&values)[8]) {
      keep_half<4>(values, 16);
      keep_half<2>(values, 8);
      if (lane_bits == 3) return;
      keep_half<1>(values, 4);
      values[0] = fold_quad(values[0], lane_bits);
    });
  }

 private:
  /// A copy of which AMD's compiler can work nothing out ahead of a loop.
  template <int kRows>
  [[nodiscard]] VARVE_DEVICE StagedInput anew() const {
    if (!wave::kIsAmd || kRows == 1) return *this;
    return {memory_, wave::block_uniform(rows_), wave::block_uniform(columns_)};
  }

  VARVE_DEVICE static float fold_quad(float sum, int lane_bits) {
    if (lane_bits < 2) sum += wave::shuffle_xor(sum, 2);
    if (lane_bits < 1) sum += wave::shuffle_xor(sum, 1);
    return sum;
  }

  /// Calls `fold_lanes` on each part of the rows' sums, and adds up the parts.
  template <class Format, int kRows, class Fold>
  VARVE_DEVICE static Pack<float, 2> fold_parts(const Sums<Format, kRows>& sums, int lane_bits,
                                                const Fold& fold_lanes) {
    const auto folded = [&](int part) {
      const bool has_two_sums = has_short_blocks(Format::kType) && lane_bits == 3;
      float values[kRows];
      VARVE_UNROLL
      for (int row = 0; row < kRows; ++row)
        values[row] =
            has_two_sums ? sums.parts[0][row] + sums.parts[1 % sums.kParts][row] : sums.parts[part][row];
      fold_lanes(values);
      return Pack<float, 2>{{values[0], values[1 % kRows]}};
    };
    if constexpr (quant::is_float(Format::kType)) {
      return {{(folded(0)[0] + folded(2)[0]) + (folded(1)[0] + folded(3)[0])}};
    } else {
      return folded(0);
    }
  }

  struct HalfGroup {
    Pack<std::uint32_t, 2> quads[quant::kGroupWords];
    float scale;
  };

  /// AMD's 64 KiB cannot hold the floats of the longest rows, so those are rounded to f16, with an f16 scale
  /// for each group.
  static constexpr bool needs_halves(int columns) { return wave::kIsAmd && columns > 14336; }

  [[nodiscard]] VARVE_DEVICE Quad widen(unsigned quad) const {
    const HalfGroup& group = halves()[quad / 8];
    const auto x = bits_as<Pack<Half, 4>>(group.quads[quad % 8]);
    return times({{from_f16(x[0]), from_f16(x[1]), from_f16(x[2]), from_f16(x[3])}}, group.scale);
  }

  [[nodiscard]] VARVE_DEVICE HalfGroup* halves() const { return reinterpret_cast<HalfGroup*>(memory_); }
  [[nodiscard]] VARVE_DEVICE Quad* floats() const { return reinterpret_cast<Quad*>(memory_); }

  /// Only dense products have a rounded input, and their rows are adjacent.
  VARVE_DEVICE void copy(const InputGroup* rounded, int input_row, int threads) const {
    const InputGroup* first = rounded + wave::shuffle(input_row, 0) * (columns_ / quant::kGroupValues);
    const int bytes = row_bytes(columns_, false);
    if (padding_ == 0)
      return wave::copy_pieces(memory_, reinterpret_cast<const std::uint8_t*>(first), rows_ * bytes,
                               wave::thread(), threads);
    for (int row = 0; row < rows_; ++row) {
      wave::copy_pieces(reinterpret_cast<std::uint8_t*>(groups() + row * row_groups()),
                        reinterpret_cast<const std::uint8_t*>(first) + row * bytes, bytes, wave::thread(),
                        threads);
    }
  }

  /// A thread takes `kQuads` adjacent quads at a time. Four share the work on a group's scale; one is
  /// quickest while threads are to spare.
  template <int kQuads, class Source>
  VARVE_DEVICE void fill_by(const Input& input, bool as_floats, const Source& source, int threads) const {
    const int quads = rows_ * columns_ / 4;
    const int thread = wave::afresh(wave::thread());
    for (int base = (thread & -wave::kLanes) * kQuads; base < quads; base += kQuads * threads) {
      const int quad = base + (thread & (wave::kLanes - 1)) * kQuads;
      Quad x[kQuads];
      input.read(source(std::min(quad, quads - kQuads)), x);
      if (!as_floats) {
        store_rounded(groups() + (padding_ > 0 ? quad / (columns_ / 4) * padding_ : 0), quad, x,
                      quad < quads);
      } else if (needs_halves(columns_)) {
        halve(x, quad, quad < quads);
      } else if (quad < quads) {
        VARVE_UNROLL
        for (int i = 0; i < kQuads; ++i) floats()[quad + i] = x[i];
      }
    }
  }

  template <int kQuads>
  VARVE_DEVICE void halve(const Quad (&x)[kQuads], unsigned quad, bool exists) const {
    const float scale = ops::f16_scale(group_peak(x));
    if (!exists) return;
    HalfGroup& group = halves()[quad / 8];
    if (quad % 8 == 0) group.scale = scale;
    VARVE_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      const Quad scaled = times(x[i], ops::inverse_scale(scale));
      group.quads[quad % 8 + i] = {
          {wave::pack_halves(scaled[0], scaled[1]), wave::pack_halves(scaled[2], scaled[3])}};
    }
  }

  template <class Format, int kRows>
  VARVE_DEVICE void add_group(Sums<Format, kRows>& sums, quant::Group weights, const InputGroup* first,
                              bool has_four_lanes) const {
    constexpr int kBias = kRows == 1 ? Format::kBias : 0;
    if constexpr (kRows > 1) weights = without_bias<Format>(weights);
    const int row_groups = columns_ / quant::kGroupValues;
    const bool takes_turns = has_short_blocks(Format::kType) && has_four_lanes;
    VARVE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (ends_at(row)) break;
      float& other = sums.parts[1 % sums.kParts][row];
      const float sum =
          wave::afresh(sums.parts[0][row] + term<Format, kBias>(weights, first[row * row_groups]));
      sums.parts[0][row] = takes_turns ? other : sum;
      if (takes_turns) other = sum;
    }
  }

  template <class Format, int kBias>
  VARVE_DEVICE static float term(const quant::Group& weights, const InputGroup& input) {
    const InputGroup::Halves header = input.halves;
    int dots[2];
    VARVE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto x = load_pack<4>(input.codes + 4 * half);
      dots[half] = -kBias * header.sums[half];
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) dots[half] = wave::dot4(weights.codes[4 * half + i], x[i], dots[half]);
    }
    return term_of_dots<Format>(weights, input, dots[0], dots[1]);
  }

  std::uint8_t* memory_;
  int rows_;
  int columns_;
  int padding_;
};

}  // namespace varve::gpu::VARVE_TARGET
