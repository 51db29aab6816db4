// Quantised weights times decode rows with AVX2, in the arithmetic of ops/exact_expert.h.
//
// For the formats of experts, unpacking bounds AVX2 before memory does, and spans take fewer steps than
// panels. The weights are one stream of spans, which run on from the end of a row into the next. Their terms
// are stored in that order, and are added up after every eight rows.
#include <cstddef>
#include <numeric>

#include "backends/cpu/kernels/panel.h"
#include "backends/cpu/kernels/spans/book_formats.h"
#include "backends/cpu/kernels/spans/plain_formats.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

/// The room for inputs on the stack, in spans. Rows that need more are left to the panels.
constexpr int kMostSpans = 80;

/// Returns after how many spans the stream is back at the start of a row.
int span_period(int groups) { return groups / std::gcd(groups, kSpanGroups); }

/// Fills a period's spans with the groups of one of the tile's rows, as often as they fit. `order` shuffles
/// every 16 codes.
HWY_NOINLINE void transpose_inputs(const Tile& tile, int row, const Word& order, int period,
                                   InputSpan* inputs, int stride) {
  const int groups = tile.width / kGroupValues;
  for (int span = 0, g = 0; span < period; ++span) {
    LaneRows lanes;
    VARVE_UNROLLED
    for (const std::uint8_t*& start : lanes.start) {
      start = reinterpret_cast<const std::uint8_t*>(row_at(tile.groups, g, tile.rows) + row);
      if (++g == groups) g = 0;
    }
    InputSpan& input = *row_at(inputs, span, stride);
    VARVE_UNROLLED
    for (int i = 0; i < kGroupWords; ++i) {
      input.codes[i] =
          look_up_bytes(hn::BitCast(kU32, join_rows<16>(kU8, lanes.start + i % 4, i / 4 * 16)), order);
    }
    transpose_quads(input.codes);
    transpose_quads(input.codes + 4);
    const auto rest = LaneCursor{lanes, 0}.words<4>(offsetof(InputGroup, step));
    input.step = hn::BitCast(kF32, rest[0]);
    input.sum = hn::BitCast(kF32, rest[1]);
    input.half_sums[0] = hn::BitCast(kF32, rest[2]);
    input.half_sums[1] = hn::BitCast(kF32, rest[3]);
  }
}

/// Adds up the terms of eight rows as the contract does, into eight outputs. It loads up to a vector past
/// them.
HWY_NOINLINE void sum_terms(const float* terms, int groups, float* output) {
  Floats sums[kLanes];
  VARVE_UNROLLED
  for (Floats& sum : sums) sum = hn::Zero(kF32);
  int g = 0;
  for (; g + kLanes <= groups; g += kLanes) {
    VARVE_UNROLLED
    for (int r = 0; r < kLanes; ++r) sums[r] += load(row_at(terms, r, groups) + g);
  }
  if (g < groups) {
    const auto is_own = hn::FirstN(kF32, groups - g);
    VARVE_UNROLLED
    for (int r = 0; r < kLanes; ++r)
      sums[r] += hn::IfThenElseZero(is_own, load(row_at(terms, r, groups) + g));
  }
  Word quads[4];
  VARVE_UNROLLED
  for (int r = 0; r < 4; ++r) {
    quads[r] = hn::BitCast(kU32, hn::ConcatLowerLower(kF32, sums[r + 4], sums[r]) +
                                     hn::ConcatUpperUpper(kF32, sums[r + 4], sums[r]));
  }
  transpose_quads(quads);
  const auto sum = [&](int i) HWY_ATTR { return hn::BitCast(kF32, quads[i]); };
  store((sum(0) + sum(2)) + (sum(1) + sum(3)), output);
}

/// Multiplies the weights by some of the input rows. `inputs` has them as [period, rows.size].
template <int kBytes, class Reader, bool kIsLoneRow>
HWY_NOINLINE HWY_FLATTEN void multiply_stream(const Product& product, const InputSpan* inputs, Range rows) {
  const int count = kIsLoneRow ? 1 : rows.size;
  const int groups = product.weights.columns / kGroupValues;
  const std::int64_t row_bytes = groups * kBytes / kSpanGroups;
  const int distance = decode_distance(row_bytes);
  const InputSpan* const inputs_end = row_at(inputs, span_period(groups), count);
  const int panel_terms = kLanes * groups;
  HWY_ALIGN float terms[kLanes * kMostSpans * kSpanGroups + kLanes];  // [count, panel_terms]
  store(hn::Zero(kF32), row_at(terms, count, panel_terms));
  typename Reader::Storage storage;
  Reader reader(product.weights.data, row_at(product.weights.data, product.weights.rows, row_bytes) - kBytes,
                storage);

  for (int first = 0; first < product.weights.rows; first += kLanes) {
    const std::uint8_t* upcoming = upcoming_weights(product, row_bytes, first, distance);
    const InputSpan* input = inputs;
    for (float* term = terms; term != terms + panel_terms; term += kSpanGroups, upcoming += kBytes) {
      prefetch<CacheLevel::kFirst>(upcoming, kBytes);
      const auto& span = reader.next();
      int t = 0;
      do {
        store(input->step * reader.scaled_dot(span, *input), row_at(term, t, panel_terms));
        ++input;
      } while (++t < count);
      if (input == inputs_end) input = inputs;
    }
    for (int t = 0; t < count; ++t) {
      sum_terms(row_at(terms, t, panel_terms), groups,
                row_at(product.output, rows.first + t, product.output_stride) + first);
    }
  }
}

template <Type kType, class Reader>
void multiply_with(const Product& product) {
  const int period = span_period(product.weights.columns / kGroupValues);
  const Split runs{product.inputs.rows, kMostSpans / period};
  for (int i = 0; i < runs.count(); ++i) {
    const Range rows = runs[i];
    InputSpan inputs[kMostSpans];
    for (int t = 0; t < rows.size; ++t) {
      transpose_inputs(product.inputs, rows.first + t, Reader::input_order(), period, inputs + t, rows.size);
    }
    for (int span = 0; span < period * rows.size; ++span) Reader::prepare(inputs[span]);
    multiply_stream<kSpanBytes<kType>, Reader, has_code_book(kType)>(product, inputs, rows);
  }
}

template <Type kType>
struct SpanKernel {
  static void run(const Product& product) {
    if constexpr (has_code_book(kType)) {
      multiply_with<kType, BookSpanReader<kType>>(product);
    } else if constexpr (has_span_product(kType)) {
      if (product.inputs.uses_avx_vnni) return multiply_with<kType, PlainSpanReader<kType, true>>(product);
      multiply_with<kType, PlainSpanReader<kType, false>>(product);
    }
  }
};

}  // namespace

bool multiply_by_spans(const Product& product) {
  const ops::Matrix& weights = product.weights;
  const int groups = weights.columns / kGroupValues;
  // Eight rows are always a whole number of spans.
  if (weights.rows == 0 || weights.rows % kLanes != 0 || span_period(groups) > kMostSpans) return false;
  // A panel looks its entries up once for all the input rows.
  if (has_code_book(weights.type) && product.inputs.rows > 1) return false;
  run_for_type<SpanKernel>(product);
  return true;
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
