// A prompt's read of the hyper-connections, in two halves.
#pragma once

#include "gpu/context.h"
#include "gpu/wave/wave.h"
#include "ops/residual.h"

namespace varve::gpu::VARVE_TARGET {

/// What the first half leaves in scratch memory.
struct Lowered {
  const float* scales = nullptr;    ///< [rows, streams]: what the norm multiplies a stream by
  const float* values = nullptr;    ///< [rows, rank]: the down product
  const float* injected = nullptr;  ///< [rows, streams], or null before the head
};

/// Applies the pending write, and multiplies by `down` and `inject`.
Lowered lower_streams(Context& context, const ops::Step& step, const ops::ReadStreams& op);

/// output = sum_c(sigmoid(up hidden)_c * residual_c * scales_c * gain_c) / streams
struct UpMix {
  int rows = 0;
  int streams = 0;
  int width = 0;
  ops::Matrix up;
  const Half* hidden = nullptr;  ///< [rows, pitch], padded with zeros
  int pitch = 0;                 ///< A multiple of wave::Panel::kTerms.
  const float* residual = nullptr;
  const float* scales = nullptr;
  const float* gain = nullptr;
};

/// Works out the write weights, and the input of the up product.
UpMix activate(Context& context, int rows, const ops::ReadStreams& op, const Lowered& lowered);

void up_mix(Context& context, const UpMix& mix, float* output);

}  // namespace varve::gpu::VARVE_TARGET
