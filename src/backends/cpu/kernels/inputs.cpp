#include "backends/cpu/kernels/inputs.h"

#include "ops/exact_expert.h"

HWY_BEFORE_NAMESPACE();
namespace varve::cpu::HWY_NAMESPACE {
namespace {

using quant::kGroupValues;

constexpr int kRunGroups = 16;

HWY_INLINE float peak_of(const float* values) {
  Floats peaks = hn::Zero(kF32);
  VARVE_UNROLLED
  for (int i = 0; i < kGroupValues; i += kLanes) peaks = hn::Max(peaks, hn::Abs(load(values + i)));
  return hn::ReduceMax(kF32, peaks);
}

/// Sets all of a group but its step.
HWY_INLINE void round_group(const float* values, Floats multiplier, InputGroup& group) {
  constexpr hn::Rebind<std::int8_t, decltype(kI32)> kCodes;
  Ints sums[2] = {hn::Zero(kI32), hn::Zero(kI32)};
  VARVE_UNROLLED
  for (int i = 0; i < kGroupValues; i += kLanes) {
    const Ints codes = hn::NearestInt(load(values + i) * multiplier);
    hn::StoreU(hn::DemoteTo(kCodes, codes), kCodes, reinterpret_cast<std::int8_t*>(group.codes) + i);
    sums[i / 16] += codes;
  }
  VARVE_UNROLLED
  for (int half = 0; half < 2; ++half)
    group.half_sums[half] = hn::GetLane(hn::ConvertTo(kF32, hn::SumOfLanes(kI32, sums[half])));
  group.sum = group.half_sums[0] + group.half_sums[1];
}

}  // namespace

void Tile::quantize(int row, Range columns, const float* values) const {
  // A group is one long chain of dependent operations. With the chain cut in two, the core overlaps more
  // groups.
  const Split runs{columns.size / kGroupValues, kRunGroups};
  for (int r = 0; r < runs.count(); ++r) {
    const Range run = runs[r];
    const float* run_values = row_at(values, run.first, kGroupValues);
    InputGroup* first = row_at(groups, columns.first / kGroupValues + run.first, rows) + row;
    float multipliers[kRunGroups];
    for (int g = 0; g < run.size; ++g) {
      const float peak = peak_of(row_at(run_values, g, kGroupValues));
      multipliers[g] = ops::exact::input_multiplier(peak);
      row_at(first, g, rows)->step = ops::exact::input_scale(peak);
    }
    for (int g = 0; g < run.size; ++g)
      round_group(row_at(run_values, g, kGroupValues), splat(multipliers[g]), *row_at(first, g, rows));
  }
}

Inputs prepare_inputs(Workspace& workspace, const float* values, int rows, int width, bool for_quantised) {
  Inputs inputs{{rows, kTileRows}, width, values, nullptr, workspace.uses_avx_vnni()};
  if (!for_quantised) return inputs;
  inputs.groups = workspace.take<InputGroup>(std::int64_t{rows} * width / kGroupValues);
  workspace.for_each_row(rows, [&](int row) {
    inputs[row / kTileRows].quantize(row % kTileRows, {0, width}, row_at(values, row, width));
  });
  return inputs;
}

}  // namespace varve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
