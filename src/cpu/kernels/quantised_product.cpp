// Quantised weights times int8 inputs.
//
// A panel is as many weight rows as a vector has lanes. It is unpacked 256 columns at a time into the
// first-level cache, by the only code that knows the format. Each group of weights then sits in registers
// while the input rows stream past it, four bytes broadcast at a time.
//
// Generated rows are bound by memory. A panel is read across its rows, which hardware prefetchers follow
// badly, so unpacking one panel prefetches the next in address order. Prompts are bound by the byte dot
// products; they merge scales and steps, fuse their multiplies and adds, and take two panels where registers
// allow.
#include <bit>

#include "cpu/kernels/book_formats.h"
#include "cpu/kernels/k_formats.h"
#include "cpu/kernels/plain_formats.h"
#include "cpu/kernels/product.h"
#include "ops/exact_expert.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

using ops::exact::kGroupSums;

/// Groups unpacked at a time: a whole number of blocks in every format, and one for each exact partial sum.
constexpr int kSpanGroups = kGroupSums;
constexpr int kPromptPanels = kHasManyRegisters ? 2 : 1;

struct Panel {
  LaneRows rows;
  const std::uint8_t* upcoming;  ///< Where the panel to prefetch starts.
};

using Unpack = void(const Panel& panel, Range groups, Group* unpacked);

template <Type kType>
void unpack(const Panel& panel, Range groups, Group* HWY_RESTRICT unpacked) {
  constexpr quant::BlockSize kBlock = quant::block_size(kType);
  constexpr int kBlockGroups = kBlock.values / kGroupValues;
  std::int64_t offset = std::int64_t{groups.first} / kBlockGroups * kBlock.bytes;
  for (int g = 0; g < groups.size; g += kBlockGroups, offset += kBlock.bytes) {
    prefetch(panel.upcoming + offset * kLanes, kBlock.bytes * kLanes);
    Format<kType>::unpack({panel.rows, offset}, unpacked + g);
  }
}

/// The panel from row `first`, which prefetches the one `distance` rows on.
Panel panel_at(const Product& product, int first, int distance) {
  const ops::Matrix& weights = product.weights;
  Panel panel{lane_rows(weights, first), weights.data};
  if (first + distance < weights.rows) {
    panel.upcoming = weights.row(first + distance);
  } else {
    panel.upcoming =
        product.next != nullptr ? product.next + first % distance * weights.row_bytes() : panel.rows.start[0];
  }
  return panel;
}

void store_lanes(const Product& product, Floats sums, int input, int first_row) {
  const int lanes = std::min(kLanes, product.weights.rows - first_row);
  float* output = row_at(product.output, input, product.output_stride) + first_row;
  if (lanes == kLanes) {
    store(sums, output);
  } else if (lanes > 0) {
    hn::StoreN(sums, kF32, output, lanes);
  }
}

/// The parts of a group that have a step of their own.
template <GroupShape kShape>
constexpr int kParts = kShape.steps == 2 ? 2 : 1;

template <GroupShape kShape>
using PartDot = ByteDot<kShape.top, kGroupWords / kParts<kShape>>;

template <GroupShape kShape>
HWY_INLINE Floats code_sum(const InputGroup& input, int part) {
  return splat(kParts<kShape> == 2 ? input.half_sums[part] : input.sum);
}

/// ops::exact::group_term. Its integers stay below 2^24, so floats hold them exactly.
template <GroupShape kShape>
HWY_INLINE Floats exact_term(const Group& group, Floats bias, const InputGroup& input) {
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
    const Floats centred = kShape.has_min ? bytes.total() : hn::NegMulAdd(bias, sum, bytes.total());
    dot = kShape.steps == 0 ? centred : hn::MulAdd(group.steps[part], centred, dot);
    if constexpr (kShape.has_min) {
      min_dot = kShape.steps == 0 ? sum : hn::MulAdd(group.min_steps[part], sum, min_dot);
    }
  }
  return splat(input.step) * (kShape.has_min ? group.scale * dot - group.min * min_dot : group.scale * dot);
}

template <GroupShape kShape>
void multiply_exactly(const Product& product, Unpack* unpack_span, float bias, Range inputs, int first_row) {
  const Panel panel = panel_at(product, first_row, kLanes);
  Floats sums[ops::kMaxGeneratedRun][kGroupSums];
  for (int t = 0; t < inputs.size; ++t) std::ranges::fill(sums[t], hn::Zero(kF32));

  const Split spans{product.weights.columns / kGroupValues, kSpanGroups};
  for (int span = 0; span < spans.count(); ++span) {
    const Range groups = spans[span];
    Group unpacked[kSpanGroups];
    unpack_span(panel, groups, unpacked);
    for (int g = 0; g < groups.size; ++g) {
      const InputGroup* input =
          row_at(product.inputs.groups, groups.first + g, product.inputs.rows) + inputs.first;
      for (int t = 0; t < inputs.size; ++t)
        sums[t][g] += exact_term<kShape>(unpacked[g], splat(bias), input[t]);
    }
  }

  for (int t = 0; t < inputs.size; ++t) {
    const Floats* s = sums[t];
    store_lanes(product, ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7])), inputs.first + t,
                first_row);
  }
}

/// One group of each of a prompt's panels, where weight i is factors[h] * code i - offsets[h].
template <GroupShape kShape>
struct PromptGroup {
  static constexpr int kPartWords = kGroupWords / kParts<kShape>;
  static constexpr bool kHasOffset = kShape.top != kWholeByte || kWholeByteBias != 0;

  HWY_INLINE void set(int panel, const Group& group, float bias) {
    VARVE_UNROLLED
    for (int i = 0; i < kGroupWords; ++i) codes[panel][i] = group.codes[i];
    VARVE_UNROLLED
    for (int part = 0; part < kParts<kShape>; ++part) {
      factors[panel][part] = kShape.steps == 0 ? group.scale : group.scale * group.steps[part];
      if constexpr (kShape.has_min) {
        offsets[panel][part] = kShape.steps == 0 ? group.min : group.min * group.min_steps[part];
      } else {
        offsets[panel][part] = factors[panel][part] * splat(bias);
      }
    }
  }

  /// Adds its products with `kRows` inputs to their sums. The rows' chains of dot products hide each other's
  /// latency.
  template <int kRows>
  HWY_INLINE void add_to(const InputGroup* inputs, Floats (*HWY_RESTRICT sums)[kPromptPanels]) const {
    constexpr int kChains = kRows * kPromptPanels;
    Floats terms[kChains];
    VARVE_UNROLLED
    for (int part = 0; part < kParts<kShape>; ++part) {
      PartDot<kShape> dots[kChains];
      VARVE_UNROLLED
      for (int i = 0; i < kPartWords; ++i) {
        const int word = part * kPartWords + i;
        VARVE_UNROLLED
        for (int c = 0; c < kChains; ++c) {
          dots[c].add(i, codes[c % kPromptPanels][word], splat_word(inputs[c / kPromptPanels].codes[word]));
        }
      }
      VARVE_UNROLLED
      for (int c = 0; c < kChains; ++c) {
        const int panel = c % kPromptPanels;
        const Floats factor = factors[panel][part];
        terms[c] = part == 0 ? factor * dots[c].total() : hn::MulAdd(factor, dots[c].total(), terms[c]);
        if constexpr (kHasOffset) {
          terms[c] = hn::NegMulAdd(offsets[panel][part], code_sum<kShape>(inputs[c / kPromptPanels], part),
                                   terms[c]);
        }
      }
    }
    VARVE_UNROLLED
    for (int c = 0; c < kChains; ++c) {
      Floats& sum = sums[c / kPromptPanels][c % kPromptPanels];
      sum = hn::MulAdd(terms[c], splat(inputs[c / kPromptPanels].step), sum);
    }
  }

  Word codes[kPromptPanels][kGroupWords];
  Floats factors[kPromptPanels][kParts<kShape>];
  Floats offsets[kPromptPanels][kParts<kShape>];
};

template <GroupShape kShape>
void multiply_prompt(const Product& product, Unpack* unpack_span, float bias, int first_row) {
  constexpr int kRowsAtOnce = 2;
  const int rows = product.inputs.rows;
  Panel panels[kPromptPanels];
  for (int p = 0; p < kPromptPanels; ++p)
    panels[p] = panel_at(product, first_row + p * kLanes, kPromptPanels * kLanes);
  Floats sums[kTileRows][kPromptPanels];
  for (int t = 0; t < rows; ++t) std::ranges::fill(sums[t], hn::Zero(kF32));

  const Split spans{product.weights.columns / kGroupValues, kSpanGroups};
  for (int span = 0; span < spans.count(); ++span) {
    const Range groups = spans[span];
    Group unpacked[kPromptPanels][kSpanGroups];
    for (int p = 0; p < kPromptPanels; ++p) unpack_span(panels[p], groups, unpacked[p]);
    for (int g = 0; g < groups.size; ++g) {
      PromptGroup<kShape> group;
      VARVE_UNROLLED
      for (int p = 0; p < kPromptPanels; ++p) group.set(p, unpacked[p][g], bias);
      const InputGroup* inputs = row_at(product.inputs.groups, groups.first + g, rows);
      int t = 0;
      for (; t + kRowsAtOnce <= rows; t += kRowsAtOnce)
        group.template add_to<kRowsAtOnce>(inputs + t, sums + t);
      for (; t < rows; ++t) group.template add_to<1>(inputs + t, sums + t);
    }
  }

  for (int t = 0; t < rows; ++t) {
    for (int p = 0; p < kPromptPanels; ++p) store_lanes(product, sums[t][p], t, first_row + p * kLanes);
  }
}

template <GroupShape kShape>
HWY_NOINLINE void multiply_panels(const Product& product, Unpack* unpack_span, float bias) {
  if (product.kind == ops::RowKind::kPrompt) {
    for (int row = 0; row < product.weights.rows; row += kPromptPanels * kLanes) {
      multiply_prompt<kShape>(product, unpack_span, bias, row);
    }
    return;
  }
  const Split inputs{product.inputs.rows, ops::kMaxGeneratedRun};
  for (int row = 0; row < product.weights.rows; row += kLanes) {
    for (int i = 0; i < inputs.count(); ++i)
      multiply_exactly<kShape>(product, unpack_span, bias, inputs[i], row);
  }
}

template <Type kType>
void multiply_type(const Product& product) {
  if constexpr (!quant::is_float(kType)) {
    // Formats share a kernel when their largest codes call for the same sums.
    constexpr GroupShape kShape = Format<kType>::kShape;
    constexpr int kTop = kHasShortSums ? std::max(15U, std::bit_ceil(kShape.top + 1U) - 1) : kWholeByte;
    multiply_panels<GroupShape{kTop, kShape.steps, kShape.has_min}>(product, unpack<kType>,
                                                                    Format<kType>::kBias);
  }
}

}  // namespace

void multiply_quantised(const Product& product) {
  switch (product.weights.type) {
#define VARVE_X(name, id, values, bytes) \
  case Type::name:                       \
    return multiply_type<Type::name>(product);
    VARVE_FOR_EACH_TYPE(VARVE_X)
#undef VARVE_X
  }
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
