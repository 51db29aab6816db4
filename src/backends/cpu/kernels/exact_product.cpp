// Quantised weights times decode rows, in the arithmetic of ops/exact_expert.h.
//
// Bound by memory. Each group of a panel is unpacked into registers and meets every input row there, four
// input bytes broadcast at a time. A lane is a weight row, so the contract's eight partial sums are eight
// vectors at any width.
#include "backends/cpu/kernels/panel.h"
#include "ops/exact_expert.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

using ops::exact::kGroupSums;

/// ops::exact::group_term. Its integers stay below 2^24, so floats hold them exactly.
template <GroupShape kShape, int kBias>
HWY_INLINE Floats exact_term(const Group& group, const InputGroup& input) {
  constexpr int kPartWords = kGroupWords / kParts<kShape>;
  Floats dot = hn::Zero(kF32);
  Floats min_dot = hn::Zero(kF32);
  VARVE_UNROLLED
  for (int part = 0; part < kParts<kShape>; ++part) {
    PartDot<kShape> bytes;
    VARVE_UNROLLED
    for (int i = 0; i < kPartWords; ++i) {
      bytes.add(i, group.codes[part * kPartWords + i], splat_word(input.codes[part * kPartWords + i]));
    }
    const Floats sum = code_sum<kShape>(input, part);
    const Floats centred = kBias == 0 ? bytes.total() : hn::NegMulAdd(splat(kBias), sum, bytes.total());
    dot = kShape.steps == 0 ? centred : hn::MulAdd(group.steps[part], centred, dot);
    if constexpr (kShape.has_min) {
      min_dot = kShape.steps == 0 ? sum : hn::MulAdd(group.min_steps[part], sum, min_dot);
    }
  }
  return splat(input.step) * (kShape.has_min ? group.scale * dot - group.min * min_dot : group.scale * dot);
}

template <Type kType>
struct ExactKernel {
  static constexpr int kBlockBytes = quant::block_size(kType).bytes;
  /// With AVX2's few registers, a loop over the rows makes a group's words spill.
  static constexpr bool kHasLoneRowKernel = HWY_TARGET == HWY_AVX2 && !has_span_product(kType);

  /// Takes the groups of one block.
  template <bool kIsLoneRow>
  struct Adder {
    HWY_INLINE void operator()(int index, const Group& group) {
      prefetch(upcoming, kGroupBytes<kType>);
      upcoming += kGroupBytes<kType>;
      const InputGroup* input = row_at(inputs, index, input_stride);
      Floats* sum = sums[index];
      int left = rows;
      do {
        *sum++ += exact_term<Format<kType>::kShape, Format<kType>::kBias>(group, *input++);
      } while (!kIsLoneRow && --left != 0);
    }

    const std::uint8_t* upcoming;
    int rows;
    int input_stride;
    const InputGroup* inputs = nullptr;
    Floats (*sums)[ops::kMaxDecodeRun] = nullptr;
  };

  template <bool kIsLoneRow>
  static HWY_FLATTEN void multiply_panel(const Product& product, int first_row, int distance, Range inputs) {
    const unsigned groups = product.weights.columns / kGroupValues;
    const Panel panel(product, groups / kBlockGroups<kType> * kBlockBytes, first_row, distance);
    Floats sums[kGroupSums][ops::kMaxDecodeRun];
    for (int t = 0; t < inputs.size; ++t) {
      VARVE_UNROLLED
      for (auto& sum : sums) sum[t] = hn::Zero(kF32);
    }

    Adder<kIsLoneRow> add{panel.upcoming, inputs.size, product.inputs.rows};
    std::int64_t offset = 0;
    for (unsigned g = 0; g < groups; g += kBlockGroups<kType>, offset += kBlockBytes) {
      add.inputs = row_at(product.inputs.groups, g, add.input_stride) + inputs.first;
      add.sums = sums + g % kGroupSums;
      Format<kType>::unpack({panel.rows, offset}, add);
    }

    for (int t = 0; t < inputs.size; ++t) {
      const Floats even = (sums[0][t] + sums[4][t]) + (sums[2][t] + sums[6][t]);
      const Floats odd = (sums[1][t] + sums[5][t]) + (sums[3][t] + sums[7][t]);
      store_lanes(product, even + odd, inputs.first + t, first_row);
    }
  }

  static void run(const Product& product) {
    if constexpr (has_strip_product(kType)) {
      if (multiply_by_strips(product)) return;
    }
    if constexpr (has_short_block_product(kType)) {
      if (multiply_short_blocks<kType>(product)) return;
    }
    if constexpr (has_span_product(kType)) {
      if (multiply_by_spans(product)) return;
    }
    const int distance = decode_distance(product.weights.row_bytes());
    const Split inputs{product.inputs.rows, ops::kMaxDecodeRun};
    for (int row = 0; row < product.weights.rows; row += kLanes) {
      if (kHasLoneRowKernel && inputs.total == 1) {
        multiply_panel<kHasLoneRowKernel>(product, row, distance, {0, 1});
      } else {
        for (int i = 0; i < inputs.count(); ++i) multiply_panel<false>(product, row, distance, inputs[i]);
      }
    }
  }
};

}  // namespace

void multiply_quantised_exactly(const Product& product) { run_for_type<ExactKernel>(product); }

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
