// The parts of ops::HyperConnection.
#pragma once

#include "backends/gpu/kernels/experts/output_sum.h"
#include "backends/gpu/runtime/context.h"
#include "ops/residual.h"

namespace varve::gpu::VARVE_TARGET {

/// Whether `mix_fused` takes these shapes and types, as it does those of all published files.
bool has_fused_mix(const ops::HyperConnection& op);
/// Runs the whole op for decode rows. A lone row's pending output may come as a `sum` that is still to be
/// done.
void mix_fused(Context& context, int rows, const ops::HyperConnection& op, const OutputSum& sum = {});

/// In prefill the op has two halves. This is what the first leaves in scratch memory.
struct Lowered {
  const float* scales = nullptr;    ///< [rows, hc_count]: what the norm multiplies a stream by
  const float* values = nullptr;    ///< [parts, rows, rank]: the down product, still to be added up
  const float* injected = nullptr;  ///< [parts, rows, hc_count], or null before the head
  int parts = 1;
};

/// Applies the pending write, and multiplies by `down` and `inject`.
Lowered lower_streams(Context& context, const ops::Step& step, const ops::HyperConnection& op);

/// output = sum_c(sigmoid(up hidden)_c * residual_c * scales_c * norm_weight_c) / streams
struct UpMix {
  int rows = 0;
  int hc_count = 0;
  int width = 0;
  ops::Matrix up;
  const std::uint16_t* hidden = nullptr;  ///< f16, padded with zeros to `pitch` terms
  const float* hidden_scales = nullptr;   ///< [rows]: see ops/f16_scale.h
  int pitch = 0;                          ///< A multiple of mixing::kSliceTerms.
  const float* residual = nullptr;
  const float* scales = nullptr;
  const float* norm_weight = nullptr;

  /// `hidden` is in boxes, so that what a wave asks for at once is adjacent.
  static constexpr int kBoxRows = 16;
  static constexpr int kBoxTerms = 32;

  [[nodiscard]] std::int64_t hidden_size() const { return std::int64_t{round_up(rows, +kBoxRows)} * pitch; }
  [[nodiscard]] VARVE_PORTABLE std::int64_t hidden_index(unsigned row, unsigned term) const {
    return std::int64_t{row / kBoxRows} * kBoxRows * pitch +
           (term / kBoxTerms * kBoxRows + row % kBoxRows) * kBoxTerms + term % kBoxTerms;
  }
};

/// Works out the write weights, and the input of the up product.
UpMix activate(Context& context, int rows, const ops::HyperConnection& op, const Lowered& lowered);

void up_mix(Context& context, const UpMix& mix, float* output);

}  // namespace varve::gpu::VARVE_TARGET
