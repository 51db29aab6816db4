// Q2_0 or IQ4_NL times one decode row with AVX2, in the arithmetic of ops/exact_expert.h. It is for blocks
// that keep their file's order, as those of a mapped file do.
//
// The vector units bound it, so it gives them as little work as it can. The rows of a panel meet the same
// inputs, which therefore need no transposing, and the integer units gather the scales.
#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/short_blocks/formats.h"
#include "ops/exact_expert.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

/// The room for inputs on the stack, in blocks.
constexpr int kMostBlocks = 640;

/// Returns how many rows ahead to prefetch. A panel's last row is wanted as early as its first, so one panel
/// of the distance hides no latency.
int column_distance(std::int64_t row_bytes) {
  constexpr std::int64_t kBytesAhead = 11 << 10;
  return std::max(2, static_cast<int>(ceil_div(kBytesAhead, row_bytes * kLanes))) * kLanes;
}

/// Steps take turns with the contract's partial sums. A row may start at any turn, since the contract's fold
/// gives the same result for every rotation of the sums.
template <int kGroups>
struct Turn {
  static constexpr int kSums = kStepBlocks * kGroups;

  Floats sums[kSums];
  /// They are gathered a whole round early, since a load cannot join several stores until they reach the
  /// cache.
  std::uint16_t scales[kStepBlocks][kLanes];
};

template <Type kType, bool kVnni>
HWY_NOINLINE HWY_FLATTEN void multiply_columns(const Product& product) {
  using Blocks = ShortBlocks<kType, kVnni>;
  constexpr int kGroups = kBlockGroups<kType>;
  constexpr int kTurnSums = Turn<kGroups>::kSums;
  const int blocks = product.weights.columns / (kGroups * kGroupValues);
  const std::int64_t row_bytes = std::int64_t{blocks} * kShortBlockBytes;
  const int distance = column_distance(row_bytes);

  Turn<kGroups> turns[ops::exact::kGroupSums / kTurnSums];
  const auto sum = [&](int i) -> Floats& { return turns[i / kTurnSums].sums[i % kTurnSums]; };
  ColumnCursor cursor(product.weights, row_bytes);
  ColumnCursor ahead = cursor;
  for (auto& turn : turns) {
    VARVE_UNROLLED
    for (int i = 0; i < kStepBlocks; ++i) ahead[i].copy_scales(turn.scales[i]);
    ahead.step();
  }
  typename Blocks::Input inputs[kMostBlocks];
  for (int i = 0; i < blocks; ++i) Blocks::prepare(row_at(product.inputs.groups, i, kGroups), inputs[i]);

  Words<4> codes = Blocks::fetch(cursor[0]);
  auto* turn = turns;
  for (int first = 0; first < product.weights.rows; first += kLanes) {
    const std::uint8_t* upcoming = upcoming_weights(product, row_bytes, first, distance);
    VARVE_UNROLLED
    for (int i = 0; i < ops::exact::kGroupSums; ++i) sum(i) = hn::Zero(kF32);
    for (const auto* input = inputs; input != inputs + blocks; input += kStepBlocks) {
      prefetch<CacheLevel::kFirst>(upcoming, kLanes * kStepBytes);
      upcoming = row_at(upcoming, kLanes, kStepBytes);
      VARVE_UNROLLED
      for (int i = 0; i < kStepBlocks; ++i) {
        const Floats scales = load_f16(turn->scales[i]);
        ahead[i].copy_scales(turn->scales[i]);
        if (i + 1 == kStepBlocks) cursor.step();
        Blocks::add_terms(codes, cursor[(i + 1) % kStepBlocks], scales, input[i],
                          row_at(turn->sums, i, kGroups));
      }
      ahead.step();
      turn = turn == std::end(turns) - 1 ? turns : turn + 1;
    }
    store(Blocks::row_totals((sum(0) + sum(4)) + (sum(2) + sum(6)), (sum(1) + sum(5)) + (sum(3) + sum(7))),
          product.output + first);
  }
}

}  // namespace

template <Type kType>
bool multiply_short_blocks(const Product& product) {
  static_assert(quant::block_size(kType).bytes == kShortBlockBytes);
  const ops::Matrix& weights = product.weights;
  const int blocks = weights.columns / (kBlockGroups<kType> * kGroupValues);
  if (product.inputs.rows != 1 || weights.rows == 0 || weights.rows % kLanes != 0) return false;
  if (blocks % kStepBlocks != 0 || blocks > kMostBlocks) return false;
  if (product.inputs.uses_avx_vnni) {
    multiply_columns<kType, true>(product);
  } else {
    multiply_columns<kType, false>(product);
  }
  return true;
}

template bool multiply_short_blocks<Type::Q2_0>(const Product& product);
template bool multiply_short_blocks<Type::IQ4_NL>(const Product& product);

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
