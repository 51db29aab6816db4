// Matrices times prefill rows on a GPU without matrix units: gfx906 and RDNA 2.
//
// Bound by dot-product instructions. A block takes 128 weight rows and up to 64 input rows, 64 columns at a
// step. Each thread unpacks one group of weights into shared memory, and rounds half a group of inputs
// to int8 beside them; then it multiplies 4 weight rows, kept in registers, by 8 input rows.
// Float weights and their inputs are f16 instead. Two blocks run on a compute unit, so that one unpacks while
// the other multiplies.
#include <algorithm>

#include "backends/gpu/kernels/matmul/matmul.h"
#include "backends/gpu/kernels/matmul/unpack.h"
#include "ops/f16_scale.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

using quant::kGroupValues;
using wave::kLanes;

constexpr int kWaves = 8;
constexpr int kThreads = kWaves * kLanes;
constexpr int kLaneWeightRows = 4;
constexpr int kWaveInputRows = 8;
constexpr int kWeightRows = kLaneWeightRows * kLanes;
constexpr int kInputRows = kWaveInputRows * kWaves;
constexpr int kStepGroups = 2;
constexpr int kStepColumns = kStepGroups * kGroupValues;
constexpr int kHalfGroup = kGroupValues / 2;
static_assert(kWeightRows * kStepGroups == kThreads && kInputRows * kStepGroups * 2 == kThreads);

/// 16 codes, or 8 f16.
using Terms = Pack<std::uint32_t, 4>;
using Pair = Pack<float, 2>;
using Totals = float[kWaveInputRows][kLaneWeightRows];

/// One step of some rows. Rows come last, so that adjacent lanes read adjacent bytes.
template <int kRows>
struct Lines {
  Terms terms[kStepColumns / 8][kRows];  ///< Codes need only the first half.
  /// For each half of a group. A weight is scale * code + offset; an input is scale * code, and its offset
  /// holds the sum of those.
  Pair scales[kStepGroups][kRows];
  Pair offsets[kStepGroups][kRows];
};

struct Shared {
  Lines<kWeightRows> weights;
  Lines<kInputRows> inputs;
};

struct Job {
  ops::Projection projection;
  const std::uint32_t* book = nullptr;
  int first_block = 0;
  int row_bytes = 0;
  bool has_offsets = false;
  int float_parts = 0;  ///< The Terms in a group of float weights.
};

struct Arguments {
  Job job[ops::Linear::kMaxProjections];
  int jobs = 0;
  RoundedRows input;
  int rows = 0;
  int parts = 1;
  int part_groups = 0;
  const RowTile* tiles = nullptr;
  const std::int32_t* input_rows = nullptr;
};

/// Unpacks the row's group `index`, times `factor`, as the step's group `group`.
template <class Format>
VARVE_DEVICE void stage_weights(Lines<kWeightRows>& lines, int line, int group, const std::uint8_t* row,
                                int index, const std::uint32_t* book, bool as_floats, float factor) {
  if constexpr (quant::is_float(Format::kType)) {
    const auto* stored = reinterpret_cast<const typename Format::Stored*>(row) + index * kGroupValues;
    VARVE_UNROLL
    for (int part = 0; part < 4; ++part) {
      const auto w = load_pack<8>(stored + 8 * part);
      Terms terms;
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i)
        terms[i] = wave::pack_halves(Format::widen(w[2 * i]) * factor, Format::widen(w[2 * i + 1]) * factor);
      lines.terms[4 * group + part][line] = terms;
    }
  } else {
    const quant::Group weights = unpack_group<Format>(row, index, book);
    VARVE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const float scale = weights.scale * factor * static_cast<float>(weights.steps[half]);
      const float offset =
          Format::kHasMin ? -weights.min * factor * static_cast<float>(weights.min_steps[half]) : 0.0F;
      if (as_floats) {
        VARVE_UNROLL
        for (int i = 0; i < 4; ++i) {
          const auto two =
              wave::scale_codes<Format::kBias>(weights.codes[4 * half + i], wave::pack_halves(scale, scale),
                                               wave::pack_halves(offset, offset));
          store_pack(lines.terms[4 * group + 2 * half + i / 2][line].value + i % 2 * 2, two);
        }
        continue;
      }
      Terms terms;
      VARVE_UNROLL
      for (int i = 0; i < 4; ++i) {
        // Codes that have a bias are below 128, so with their top bits set no byte borrows.
        constexpr std::uint32_t kTops = Format::kBias == 0 ? 0 : 0x80808080;
        terms[i] = ((weights.codes[4 * half + i] | kTops) - Format::kBias * 0x01010101U) ^ kTops;
      }
      lines.terms[2 * group + half][line] = terms;
      lines.scales[group][line][half] = scale;
      if constexpr (Format::kHasMin) lines.offsets[group][line][half] = offset;
    }
  }
}

/// Four adjacent lanes take an input row, half a group each.
VARVE_DEVICE void stage_inputs(Lines<kInputRows>& lines, const Quad (&x)[4], bool as_floats) {
  const int line = wave::settled(wave::thread() / 4);
  const int part = wave::thread() % 4;
  if (as_floats) {
    VARVE_UNROLL
    for (int i = 0; i < 4; i += 2) {
      lines.terms[2 * part + i / 2][line] = {
          {wave::pack_halves(x[i][0], x[i][1]), wave::pack_halves(x[i][2], x[i][3]),
           wave::pack_halves(x[i + 1][0], x[i + 1][1]), wave::pack_halves(x[i + 1][2], x[i + 1][3])}};
    }
    return;
  }
  float peak = 0;
  VARVE_UNROLL
  for (int i = 0; i < kHalfGroup; ++i) peak = fmaxf(peak, fabsf(x[i / 4][i % 4]));
  peak = wave::max<2>(peak);
  const float multiplier = ops::exact::input_multiplier(peak);
  Terms codes{};
  VARVE_UNROLL
  for (int i = 0; i < kHalfGroup; ++i)
    codes[i / 4] |= (ops::exact::input_code(x[i / 4][i % 4], multiplier) & 255U) << (i % 4 * 8);
  int sum = 0;
  VARVE_UNROLL
  for (const std::uint32_t word : codes.value) sum = wave::dot4(word, 0x01010101, sum);
  const float scale = ops::exact::input_scale(peak);
  lines.terms[part][line] = codes;
  lines.scales[part / 2][line][part % 2] = scale;
  lines.offsets[part / 2][line][part % 2] = scale * static_cast<float>(sum);
}

VARVE_DEVICE int weight_line(int i) { return i * kLanes + wave::lane(); }
VARVE_DEVICE int input_line(int j) { return j * kWaves + wave::index(); }

/// Calls `visit(j)` for those of a wave's input rows that some wave needs.
template <class Visit>
VARVE_DEVICE void for_each_input(int size, const Visit& visit) {
  VARVE_UNROLL
  for (int j = 0; j < kWaveInputRows; ++j) {
    if (j * kWaves < size) visit(j);
  }
}

VARVE_DEVICE void multiply_codes(Totals& totals, const Shared& shared, int group, int size) {
  Terms weights[kLaneWeightRows][2];
  Pair scales[kLaneWeightRows];
  VARVE_UNROLL
  for (int i = 0; i < kLaneWeightRows; ++i) {
    weights[i][0] = shared.weights.terms[2 * group][weight_line(i)];
    weights[i][1] = shared.weights.terms[2 * group + 1][weight_line(i)];
    scales[i] = shared.weights.scales[group][weight_line(i)];
  }
  for_each_input(size, [&](int j) {
    const Terms x[] = {shared.inputs.terms[2 * group][input_line(j)],
                       shared.inputs.terms[2 * group + 1][input_line(j)]};
    const float scale = shared.inputs.scales[group][input_line(j)][0];
    VARVE_UNROLL
    for (int i = 0; i < kLaneWeightRows; ++i) {
      int dots[2] = {};
      VARVE_UNROLL
      for (int k = 0; k < quant::kGroupWords; ++k)
        dots[k / 4] = wave::dot4(weights[i][k / 4][k % 4], x[k / 4][k % 4], dots[k / 4]);
      const float dot =
          fmaf(scales[i][0], static_cast<float>(dots[0]), scales[i][1] * static_cast<float>(dots[1]));
      totals[j][i] = fmaf(scale, dot, totals[j][i]);
    }
  });
}

VARVE_DEVICE void add_offsets(Totals& totals, const Shared& shared, int group, int size) {
  Pair offsets[kLaneWeightRows];
  VARVE_UNROLL
  for (int i = 0; i < kLaneWeightRows; ++i) offsets[i] = shared.weights.offsets[group][weight_line(i)];
  for_each_input(size, [&](int j) {
    const Pair sums = shared.inputs.offsets[group][input_line(j)];
    VARVE_UNROLL
    for (int i = 0; i < kLaneWeightRows; ++i)
      totals[j][i] = fmaf(offsets[i][0], sums[0], fmaf(offsets[i][1], sums[1], totals[j][i]));
  });
}

VARVE_DEVICE void multiply_halves(Totals& totals, const Shared& shared, int part, int size) {
  Terms weights[kLaneWeightRows];
  VARVE_UNROLL
  for (int i = 0; i < kLaneWeightRows; ++i) weights[i] = shared.weights.terms[part][weight_line(i)];
  for_each_input(size, [&](int j) {
    const Terms x = shared.inputs.terms[part][input_line(j)];
    VARVE_UNROLL
    for (int k = 0; k < 4 * kLaneWeightRows; ++k)
      totals[j][k / 4] = wave::dot2(weights[k / 4][k % 4], x[k % 4], totals[j][k / 4]);
  });
}

VARVE_KERNEL(kThreads, 2) void multiply_by_dots(VARVE_ARGUMENT(Arguments) argument) {
  const Arguments& arguments = wave::in_place(argument);
  wave::await_inputs();
  const RowTile tile = tile_at(arguments.tiles, wave::block_y(), arguments.rows, kInputRows);
  if (tile.size == 0) return;
  int index = 0;
  while (index + 1 < arguments.jobs && wave::block_x() >= arguments.job[index + 1].first_block) ++index;
  const Job& job = arguments.job[index];
  const ops::Matrix& matrix = job.projection.weights;
  const bool as_floats = job.float_parts > 0;

  // Lines past the last row of either kind repeat it, and reach only sums that are dropped.
  const int first_weight_row = (wave::block_x() - job.first_block) * kWeightRows;
  const int own_line = wave::thread() / kStepGroups;
  const int own_group = wave::thread() % kStepGroups;
  const std::uint8_t* own_row =
      matrix[tile.expert].data +
      std::int64_t{std::min(first_weight_row + own_line, matrix.rows - 1)} * job.row_bytes;
  const auto input_row_of = [&](int line) {
    const int row = tile.first + std::min(line, tile.size - 1);
    return arguments.input_rows != nullptr ? arguments.input_rows[row] : row;
  };
  const int input_row = input_row_of(wave::thread() / 4);

  Shared& shared = *wave::shared<Shared>();
  Totals totals = {};
  const int groups = (wave::block_z() + 1) * arguments.part_groups;
  for (int first_group = groups - arguments.part_groups; first_group < groups; first_group += kStepGroups) {
    const int first_quad = wave::settled(first_group * quant::kGroupWords + wave::thread() % 4 * 4);
    Quad x[4];
    VARVE_UNROLL
    for (int i = 0; i < 4; ++i) x[i] = arguments.input.load(input_row, first_quad + i);
    const int step_groups = std::min(+kStepGroups, groups - first_group);
    wave::sync_block();
    stage_inputs(shared.inputs, x, as_floats);
    if (const int index_in_row = wave::settled(first_group + own_group); index_in_row < groups) {
      quant::with_format(matrix.type, [&](auto format) {
        stage_weights<decltype(format)>(shared.weights, wave::settled(own_line), wave::settled(own_group),
                                        own_row, index_in_row, wave::in_global(job.book), as_floats,
                                        ops::inverse_scale(matrix.f16_scale));
      });
    }
    wave::sync_block();

    // One of these loops is empty. As two branches, they would each get their own copy of the totals.
    for (int part = 0; part < step_groups * job.float_parts; ++part)
      multiply_halves(totals, shared, part, tile.size);
    for (int group = 0; group < (as_floats ? 0 : step_groups); ++group) {
      multiply_codes(totals, shared, group, tile.size);
      if (job.has_offsets) add_offsets(totals, shared, group, tile.size);
    }
  }

  float* output = job.projection.output +
                  (std::int64_t{wave::block_z()} * arguments.rows + tile.first) * matrix.rows +
                  first_weight_row;
  for_each_input(tile.size, [&](int j) {
    const float scale = arguments.input.scale(input_row_of(input_line(j)), wave::block_z(), arguments.parts) *
                        matrix.f16_scale;
    VARVE_UNROLL
    for (int i = 0; i < kLaneWeightRows; ++i) {
      if (input_line(j) < tile.size && first_weight_row + weight_line(i) < matrix.rows)
        output[input_line(j) * matrix.rows + weight_line(i)] = totals[j][i] * scale;
    }
  });
}

}  // namespace

int matmul_tile_rows(const Context& /*context*/, std::span<const ops::Projection> /*projections*/) {
  return kInputRows;
}

Input launch_gated(Context& context, const Matmul& matmul) { return gate_outputs(context, matmul); }

void launch_matmul(Context& context, const Matmul& matmul) {
  Arguments arguments{.input = matmul.input,
                      .rows = matmul.rows,
                      .parts = matmul.parts,
                      .tiles = matmul.tiles,
                      .input_rows = matmul.input_rows};
  Grid blocks{0, matmul.tiles != nullptr ? matmul.tile_count : ceil_div(matmul.rows, kInputRows),
              matmul.parts};
  for (const ops::Projection& projection : matmul.projections) {
    const ops::Matrix& matrix = projection.weights;
    if (!matrix.present()) continue;
    arguments.part_groups = matrix.columns / kGroupValues / matmul.parts;
    Job& job = arguments.job[arguments.jobs++];
    job = {projection, context.code_book(matrix.type).data(), blocks.x, static_cast<int>(matrix.row_bytes())};
    quant::with_format(matrix.type, [&](auto format) { job.has_offsets = format.kHasMin; });
    job.float_parts = matmul.keeps_halves || quant::is_float(matrix.type) ? 4 : 0;
    blocks.x += ceil_div(matrix.rows, kWeightRows);
  }
  context.stream.launch(multiply_by_dots, {blocks, kThreads, sizeof(Shared)}, arguments);
}

}  // namespace varve::gpu::VARVE_TARGET
