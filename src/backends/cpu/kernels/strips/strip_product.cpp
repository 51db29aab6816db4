// Q2_0 or IQ4_NL, above all when reordered, times decode rows, in the arithmetic of ops/exact_expert.h.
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

/// The room for inputs on the stack, in blocks. Rows that need more are left to the panels.
constexpr int kMostInputBlocks = 160;
/// The most input rows that meet a strip once it is unpacked.
constexpr int kMostStripInputs = 4;

/// Brings the groups of one of the tile's rows into blocks, which lie `stride` apart. Every slice of a matrix
/// pays for this, so it takes all of a group's codes at once where a vector holds them.
template <class Format>
HWY_NOINLINE HWY_FLATTEN void prepare_blocks(Tile tile, int row, InputBlock* input, int stride) {
  constexpr hn::CappedTag<std::uint32_t, kGroupWords> kCodes;
  constexpr hn::Full128<float> kSteps;
  const InputGroup* groups = tile.groups + row;
  for (int left = tile.width; left > 0; left -= kStripBlockValues) {
    const auto transposed = [&](auto read) HWY_ATTR {
      Words<kStripGroups> words;
      VARVE_UNROLLED
      for (int g = 0; g < kStripGroups; ++g)
        words.word[Format::Layout::place_of(g)] = read(*row_at(groups, g, tile.rows));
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
        const int slot = InputBlock::slot_of(first + i);
        hn::Store(hn::ResizeBitCast(kCodes, codes[i]), kCodes, input->codes[slot]);
        if constexpr (Format::kTakesSigns)
          hn::Store(hn::ResizeBitCast(kCodes, hn::Abs(hn::BitCast(kI8, codes[i]))), kCodes,
                    input->magnitudes[slot]);
      }
    }
    static_assert(offsetof(InputGroup, sum) == offsetof(InputGroup, step) + sizeof(float));
    const auto step_and_sum = transposed([&](const InputGroup& group) HWY_ATTR {
      return hn::ResizeBitCast(kU32, hn::LoadU(kSteps, &group.step));
    });
    hn::Store(hn::ResizeBitCast(kSteps, step_and_sum[0]), kSteps, input->step);
    hn::Store(hn::ResizeBitCast(kSteps, step_and_sum[1]) * hn::Set(kSteps, Format::kBias), kSteps,
              input->bias_dot);
    groups = row_at(groups, kStripGroups, tile.rows);
    input += stride;
  }
}

/// Multiplies `kStrips` strips by `kInputs` input rows, a block at a time. It loads each run a block early,
/// since the core would otherwise fill up with work that waits for the loads.
template <class Format, int kStrips, int kInputs>
class StripSums {
 public:
  /// The weights that a call to `add` takes.
  static constexpr int kStepBytes = kStrips * kLanes / kStripGroups * Format::Layout::kBlockBytes;

  /// Strip i has every fourth row of a panel from row i, which is the order that `transpose_quads` undoes.
  HWY_INLINE StripSums(const std::uint8_t* first, std::int64_t row_bytes) : row_bytes_(row_bytes) {
    VARVE_UNROLLED
    for (int i = 0; i < kStrips * Format::kRuns; ++i) fetch(first, i % kStrips, i / kStrips);
  }

  /// `block` is the first row's, and `next` is that of the next call. It prefetches as much as it takes from
  /// `upcoming`, and spreads that over the turns, since a core drops some of a burst.
  HWY_INLINE void add(const std::uint8_t* block, const std::uint8_t* next, const InputBlock* inputs,
                      const std::uint8_t* upcoming) {
    constexpr int kLines = ceil_div<int>(kStepBytes, kCacheLine);
    constexpr int kRunTurns = kGroupWords / Format::kRuns;
    typename Format::Dot dots[kStrips][kInputs];
    VARVE_UNROLLED
    for (int turn = 0; turn < kGroupWords; ++turn) {
      const int line = ceil_div(turn * kLines, kGroupWords);
      prefetch<CacheLevel::kFirst>(row_at(upcoming, line, kCacheLine),
                                   (ceil_div((turn + 1) * kLines, kGroupWords) - line) * kCacheLine);
      const int slot = InputBlock::slot_of(Format::word_of(turn));
      VARVE_UNROLLED
      for (int s = 0; s < kStrips; ++s) {
        const Word codes = Format::codes(runs_[s][turn / kRunTurns], turn);
        if ((turn + 1) % kRunTurns == 0) fetch(next, s, turn / kRunTurns);
        VARVE_UNROLLED
        for (int t = 0; t < kInputs; ++t) {
          dots[s][t].add(turn, codes, for_each_row(inputs[t].codes[slot]),
                         for_each_row(inputs[t].magnitudes[slot]));
        }
      }
    }
    VARVE_UNROLLED
    for (int s = 0; s < kStrips; ++s) {
      const Floats scale = hn::PromoteTo(kF32, hn::BitCast(kF16, Format::scales(cursor(block, s))));
      VARVE_UNROLLED
      for (int t = 0; t < kInputs; ++t) {
        Floats dot = dots[s][t].total();
        if constexpr (Format::kBias != 0) dot -= for_each_row(inputs[t].bias_dot);
        // Blocks take turns with the lower and the upper four of the contract's partial sums.
        auto& [own, other] = sums_[s][t];
        own = std::exchange(other, own + for_each_row(inputs[t].step) * (scale * dot));
      }
    }
  }

  /// Returns the first step of the contract's fold, and clears the sums.
  HWY_INLINE Word take(int strip, int input) {
    auto& [own, other] = sums_[strip][input];
    const Floats total = own + other;
    own = other = hn::Zero(kF32);
    return hn::BitCast(kU32, total);
  }

 private:
  [[nodiscard]] HWY_INLINE StripCursor cursor(const std::uint8_t* block, int strip) const {
    return {row_at(block, strip, row_bytes_), kStripGroups * row_bytes_};
  }

  HWY_INLINE void fetch(const std::uint8_t* block, int strip, int run) {
    runs_[strip][run] = Format::run(cursor(block, strip), run);
    make_opaque(runs_[strip][run]);
  }

  std::int64_t row_bytes_;
  Word runs_[kStrips][Format::kRuns];
  Floats sums_[kStrips][kInputs][2] = {};
};

/// Multiplies the weights by the input rows from `first_input`. `inputs` has them as [blocks, kInputs].
template <class Format, int kInputs>
HWY_NOINLINE HWY_FLATTEN void multiply_strips(const Product& product, const InputBlock* inputs,
                                              int first_input) {
  // A lone input row leaves the registers for a second strip, whose work hides the first one's latencies.
  constexpr int kStrips = kInputs == 1 ? 2 : 1;
  constexpr int kBlockBytes = Format::Layout::kBlockBytes;
  const ops::Matrix& weights = product.weights;
  const int blocks = weights.columns / kStripBlockValues;
  const std::int64_t row_bytes = std::int64_t{blocks} * kBlockBytes;
  const int distance = decode_distance(row_bytes);
  const InputBlock* const last_input = row_at(inputs, blocks - 1, kInputs);

  const std::uint8_t* block = weights.data;
  StripSums<Format, kStrips, kInputs> sums(block, row_bytes);
  for (int first = 0; first < weights.rows; first += kLanes) {
    const std::uint8_t* upcoming = upcoming_weights(product, row_bytes, first, distance);
    Word totals[kInputs][kStripGroups];
    for (int strip = 0; strip < kStripGroups; strip += kStrips) {
      // After the last strips, the early loads go back to the first, so that they stay within the matrix.
      const int next_row = first + (strip + kStrips < kStripGroups ? strip + kStrips : kLanes);
      const std::uint8_t* after = row_at(weights.data, next_row < weights.rows ? next_row : 0, row_bytes);
      for (const InputBlock* input = inputs; input <= last_input;
           input += kInputs, upcoming += sums.kStepBytes) {
        const std::uint8_t* next = input != last_input ? block + kBlockBytes : after;
        sums.add(std::exchange(block, next), next, input, upcoming);
      }
      VARVE_UNROLLED
      for (int i = 0; i < kStrips * kInputs; ++i)
        totals[i / kStrips][strip + i % kStrips] = sums.take(i % kStrips, i / kStrips);
    }
    for (int t = 0; t < kInputs; ++t) {
      transpose_quads(totals[t]);
      const auto total = [&](int group) HWY_ATTR {
        return hn::BitCast(kF32, totals[t][Format::Layout::place_of(group)]);
      };
      store((total(0) + total(2)) + (total(1) + total(3)),
            row_at(product.output, first_input + t, product.output_stride) + first);
    }
  }
}

template <class Format>
void multiply_all_inputs(const Product& product) {
  constexpr decltype(&multiply_strips<Format, 1>) kKernels[kMostStripInputs] = {
      multiply_strips<Format, 1>, multiply_strips<Format, 2>, multiply_strips<Format, 3>,
      multiply_strips<Format, 4>};
  const int blocks = product.weights.columns / kStripBlockValues;
  const Split runs{product.inputs.rows, std::min(kMostStripInputs, kMostInputBlocks / blocks)};
  for (int i = 0; i < runs.count(); ++i) {
    const Range rows = runs[i];
    InputBlock inputs[kMostInputBlocks];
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
  if (weights.columns % kStripBlockValues != 0 || weights.columns > kMostInputBlocks * kStripBlockValues)
    return false;
  // A file's blocks take shuffles, which a panel does once for all the input rows.
  if (weights.type == quant::file_type_of(weights.type) && product.inputs.rows > kMostStripInputs)
    return false;
  run_for_type<StripKernel>(product);
  return true;
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
