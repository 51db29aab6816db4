// Reordered blocks times decode rows, in the arithmetic of ops/exact_expert.h. With AVX-512, it takes a
// file's Q2_0 and IQ4_NL too.
//
// With AVX2 the vector units bound it, and with AVX-512 memory does. The weights go from their loads straight
// to the masks and the byte products, and only a panel's totals are transposed.
#include <cstddef>
#include <utility>

#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/strips/formats.h"
#include "quant/reorder.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

/// The room for inputs on the stack, in values. Rows that need more are left to the panels.
constexpr int kMostInputValues = 20480;
/// The most input rows that meet a strip once it is unpacked.
constexpr int kMostStripInputs = 4;

/// Brings the groups of one of the tile's rows into blocks, which lie `stride` apart. Every slice of a matrix
/// pays for this, so it takes all of a group's codes at once where a vector holds them.
template <class Format>
HWY_NOINLINE HWY_FLATTEN void prepare_blocks(Tile tile, int row, typename Format::Input* input, int stride) {
  using Layout = typename Format::Layout;
  constexpr hn::CappedTag<std::uint32_t, kGroupWords> kCodes;
  constexpr hn::Full128<std::uint32_t> kQuad;
  constexpr hn::Full128<float> kSteps;
  const auto store_codes = [&](auto codes, auto* words, int place) HWY_ATTR {
    hn::Store(hn::ResizeBitCast(kQuad, codes), kQuad, words[0] + place);
    if constexpr (kLanes >= kGroupWords)
      hn::Store(hn::UpperHalf(kQuad, hn::ResizeBitCast(kCodes, codes)), kQuad, words[4] + place);
  };
  const InputGroup* groups = tile.groups + row;
  for (int left = tile.width; left > 0; left -= Layout::kBlockValues) {
    VARVE_UNROLLED
    for (int place = 0; place < Layout::kGroups; place += 4) {
      const auto transposed = [&](auto read) HWY_ATTR {
        Words<4> words;
        VARVE_UNROLLED
        for (int g = 0; g < Layout::kGroups; ++g) {
          const int own = Layout::place_of(g) - place;
          if (own >= 0 && own < 4) words.word[own] = read(*row_at(groups, g, tile.rows));
        }
        transpose_quads(words.word);
        return words;
      };
      VARVE_UNROLLED
      for (int first = 0; first < kGroupWords; first += std::min(kLanes, kGroupWords)) {
        const auto codes = transposed([&](const InputGroup& group) HWY_ATTR {
          return Format::in_order(hn::ResizeBitCast(kU32, hn::LoadU(kCodes, group.codes + first)));
        });
        VARVE_UNROLLED
        for (int i = 0; i < 4; ++i) {
          store_codes(codes[i], input->codes + first + i, place);
          if constexpr (Format::kTakesSigns)
            store_codes(hn::BitCast(kU32, hn::Abs(hn::BitCast(kI8, codes[i]))), input->magnitudes + first + i,
                        place);
        }
      }
      static_assert(offsetof(InputGroup, sum) == offsetof(InputGroup, step) + sizeof(float));
      const auto step_and_sum = transposed([&](const InputGroup& group) HWY_ATTR {
        return hn::ResizeBitCast(kU32, hn::LoadU(kSteps, &group.step));
      });
      hn::Store(hn::ResizeBitCast(kSteps, step_and_sum[0]), kSteps, input->step + place);
      hn::Store(hn::ResizeBitCast(kSteps, step_and_sum[1]) * hn::Set(kSteps, Format::kBias), kSteps,
                input->bias_dot + place);
    }
    groups = row_at(groups, Layout::kGroups, tile.rows);
    input += stride;
  }
}

/// Multiplies `kStrips` strips by `kInputs` input rows, a block at a time. It loads each run a block early,
/// since the core would otherwise fill up with work that waits for the loads.
template <class Format, int kStrips, int kInputs>
class StripSums {
  static constexpr int kGroups = Format::Layout::kGroups;

 public:
  /// The weights that a call to `add` takes.
  static constexpr int kStepBytes = kStrips * kLanes / kGroups * Format::Layout::kBlockBytes;

  /// A panel has `kGroups` strips, which take its rows in turn. That is the order that `fold_strips` undoes.
  HWY_INLINE StripSums(const std::uint8_t* first, std::int64_t row_bytes) : row_bytes_(row_bytes) {
    VARVE_UNROLLED
    for (int i = 0; i < kStrips * Format::kRuns; ++i) fetch(first, i % kStrips, i / kStrips);
  }

  /// `block` is the first row's, and `next` is that of the next call. It prefetches as much as it takes from
  /// `upcoming`, and spreads that over the turns, since a core drops some of a burst.
  HWY_INLINE void add(const std::uint8_t* block, const std::uint8_t* next,
                      const typename Format::Input* inputs, const std::uint8_t* upcoming) {
    constexpr int kLines = ceil_div<int>(kStepBytes, kCacheLine);
    constexpr int kRunTurns = kGroupWords / Format::kRuns;
    typename Format::Dot dots[kStrips][kInputs];
    VARVE_UNROLLED
    for (int turn = 0; turn < kGroupWords; ++turn) {
      const int line = ceil_div(turn * kLines, kGroupWords);
      prefetch<CacheLevel::kFirst>(row_at(upcoming, line, kCacheLine),
                                   (ceil_div((turn + 1) * kLines, kGroupWords) - line) * kCacheLine);
      const int word = Format::word_of(turn);
      VARVE_UNROLLED
      for (int s = 0; s < kStrips; ++s) {
        const Word codes = Format::codes(runs_[s][turn / kRunTurns], turn);
        if ((turn + 1) % kRunTurns == 0) fetch(next, s, turn / kRunTurns);
        VARVE_UNROLLED
        for (int t = 0; t < kInputs; ++t) {
          dots[s][t].add(turn, codes, in_every_row(inputs[t].codes[word]),
                         in_every_row(inputs[t].magnitudes[word]));
        }
      }
    }
    VARVE_UNROLLED
    for (int s = 0; s < kStrips; ++s) {
      const Floats scale = hn::PromoteTo(kF32, hn::BitCast(kF16, Format::scales(cursor(block, s))));
      VARVE_UNROLLED
      for (int t = 0; t < kInputs; ++t) {
        Floats dot = dots[s][t].total();
        if constexpr (Format::kBias != 0) dot -= in_every_row(inputs[t].bias_dot);
        const Floats term = in_every_row(inputs[t].step) * (scale * dot);
        // Blocks of four groups take turns with the lower and the upper four of the contract's partial sums.
        auto& [own, other] = sums_[s][t];
        own = kGroups == 4 ? std::exchange(other, own + term) : own + term;
      }
    }
  }

  /// Returns the sums, folded to one for each of a block's groups, and clears them.
  HWY_INLINE Word take(int strip, int input) {
    auto& [own, other] = sums_[strip][input];
    const Floats total = kGroups == 4 ? own + other : own;
    own = other = hn::Zero(kF32);
    return hn::BitCast(kU32, total);
  }

 private:
  [[nodiscard]] HWY_INLINE typename Format::Cursor cursor(const std::uint8_t* block, int strip) const {
    return {row_at(block, strip, row_bytes_), kGroups * row_bytes_};
  }

  HWY_INLINE void fetch(const std::uint8_t* block, int strip, int run) {
    runs_[strip][run] = Format::run(cursor(block, strip), run);
    make_opaque(runs_[strip][run]);
  }

  std::int64_t row_bytes_;
  Word runs_[kStrips][Format::kRuns];
  Floats sums_[kStrips][kInputs][2] = {};
};

/// Finishes the contract's fold from what the strips of a panel took. The result has a row in each lane.
template <int kGroups>
HWY_INLINE Floats fold_strips(Word (&totals)[kGroups]) {
  const auto sum = [&](int i) HWY_ATTR { return hn::BitCast(kF32, totals[i]); };
  transpose_quads(totals);
  if constexpr (kGroups == 4) {
    // The groups' order is 0, 2, 1, 3.
    return (sum(0) + sum(1)) + (sum(2) + sum(3));
  } else {
    // Every 16 bytes have the groups 0, 2, 4 and 6, or else the odd ones.
    transpose_quads(totals + 4);
    const Floats lower = (sum(0) + sum(2)) + (sum(1) + sum(3));
    const Floats upper = (sum(4) + sum(6)) + (sum(5) + sum(7));
    return hn::OddEvenBlocks(upper, lower) + hn::SwapAdjacentBlocks(hn::OddEvenBlocks(lower, upper));
  }
}

/// Multiplies the weights by the input rows from `first_input`. `inputs` has them as [blocks, kInputs].
template <class Format, int kInputs>
HWY_NOINLINE HWY_FLATTEN void multiply_strips(const Product& product, const typename Format::Input* inputs,
                                              int first_input) {
  // A lone input row leaves the registers for a second strip, whose work hides the first one's latencies.
  constexpr int kStrips = kInputs == 1 ? 2 : 1;
  constexpr int kGroups = Format::Layout::kGroups;
  constexpr int kBlockBytes = Format::Layout::kBlockBytes;
  const ops::Matrix& weights = product.weights;
  const int blocks = weights.columns / Format::Layout::kBlockValues;
  const std::int64_t row_bytes = std::int64_t{blocks} * kBlockBytes;
  const int distance = decode_distance(row_bytes);
  const auto* const last_input = row_at(inputs, blocks - 1, kInputs);

  const std::uint8_t* block = weights.data;
  StripSums<Format, kStrips, kInputs> sums(block, row_bytes);
  for (int first = 0; first < weights.rows; first += kLanes) {
    const std::uint8_t* upcoming = upcoming_weights(product, row_bytes, first, distance);
    Word totals[kInputs][kGroups];
    for (int strip = 0; strip < kGroups; strip += kStrips) {
      // After the last strips, the early loads go back to the first, so that they stay within the matrix.
      const int next_row = first + (strip + kStrips < kGroups ? strip + kStrips : kLanes);
      const std::uint8_t* after = row_at(weights.data, next_row < weights.rows ? next_row : 0, row_bytes);
      for (const auto* input = inputs; input <= last_input; input += kInputs, upcoming += sums.kStepBytes) {
        const std::uint8_t* next = input != last_input ? block + kBlockBytes : after;
        sums.add(std::exchange(block, next), next, input, upcoming);
      }
      VARVE_UNROLLED
      for (int i = 0; i < kStrips * kInputs; ++i)
        totals[i / kStrips][strip + i % kStrips] = sums.take(i % kStrips, i / kStrips);
    }
    for (int t = 0; t < kInputs; ++t)
      store(fold_strips(totals[t]), row_at(product.output, first_input + t, product.output_stride) + first);
  }
}

template <class Format>
void multiply_all_inputs(const Product& product) {
  constexpr decltype(&multiply_strips<Format, 1>) kKernels[kMostStripInputs] = {
      multiply_strips<Format, 1>, multiply_strips<Format, 2>, multiply_strips<Format, 3>,
      multiply_strips<Format, 4>};
  const Split runs{product.inputs.rows,
                   std::min(kMostStripInputs, kMostInputValues / product.weights.columns)};
  for (int i = 0; i < runs.count(); ++i) {
    const Range rows = runs[i];
    typename Format::Input inputs[kMostInputValues / Format::Layout::kBlockValues];
    for (int t = 0; t < rows.size; ++t)
      prepare_blocks<Format>(product.inputs, rows.first + t, inputs + t, rows.size);
    kKernels[rows.size - 1](product, inputs, rows.first);
  }
}

template <Type kType>
struct StripKernel {
  static void run(const Product& product) {
    if constexpr (has_strip_product(kType)) {
      if (product.inputs.uses_avx_vnni) return multiply_all_inputs<Strips<kType, kHasAvxVnni>>(product);
      multiply_all_inputs<Strips<kType, false>>(product);
    }
  }
};

}  // namespace

bool multiply_by_strips(const Product& product) {
  const ops::Matrix& weights = product.weights;
  if (weights.rows == 0 || weights.rows % kLanes != 0) return false;
  // A file's blocks are taken as many at a time as those of the shortest reordered type.
  if (weights.columns % quant::block_size(Type::Q2_0_R).values != 0 || weights.columns > kMostInputValues)
    return false;
  // A file's blocks take shuffles, which a panel does once for all the input rows.
  if (weights.type == quant::file_type_of(weights.type) && product.inputs.rows > kMostStripInputs)
    return false;
  run_for_type<StripKernel>(product);
  return true;
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
