// The residual, and the norms that turn it into a block's input. Each norm first adds the output of the block
// before it, which saves a pass over memory.
#pragma once

#include "ops/matrix.h"
#include "ops/step.h"

namespace varve::ops {

/// A block's output that the residual R does not hold yet: R_c += weights[c] output, for each stream c.
struct PendingWrite {
  const float* output = nullptr;   ///< [step.size, width], or null when nothing is pending
  const float* weights = nullptr;  ///< [step.size, hc_count], at any address; not used with a single stream
};

/// Starts the residual: R_c = embedding, for each stream c. It reads only the step's size.
struct FillStreams {
  int hc_count = 0;
  int width = 0;
  const float* embedding = nullptr;  ///< [step.size, width]
  float* residual = nullptr;         ///< [step.size, hc_count, width]
};

/// RMSNorm of a single residual stream: applies the write, then output = N(R) * norm_weight.
///
/// It reads only the step's kind and size.
struct AddRmsNorm {
  int width = 0;
  float epsilon = 0;
  float* residual = nullptr;  ///< [step.size, width], updated
  PendingWrite write;
  const float* norm_weight = nullptr;  ///< [width]
  float* output = nullptr;             ///< [step.size, width]
};

/// Hyper-connections over S residual streams: applies the write, then
///
///   n_c           = N(R_c) * norm_weight_c
///   gates         = sigmoid(up silu(down n / S))
///   output        = sum_c(gates_c * n_c) / S
///   write_weights = 2 sigmoid(inject n / S)
///
/// The products may round as in Linear. It reads only the step's kind and size.
struct HyperConnection {
  static constexpr int kMaxHcCount = 8;

  int hc_count = 0;
  int width = 0;
  float epsilon = 0;
  float* residual = nullptr;  ///< [step.size, hc_count, width], updated
  PendingWrite write;
  const float* norm_weight = nullptr;  ///< [hc_count, width]
  Matrix down;                         ///< rank rows of hc_count * width
  Matrix up;                           ///< hc_count * width rows of rank
  Matrix inject;                       ///< hc_count rows of hc_count * width; absent before the head
  float* output = nullptr;             ///< [step.size, width]
  float* write_weights = nullptr;  ///< [step.size, hc_count], written with `inject`; never `write.weights`
};

/// Mixes a token's hashed n-gram rows into the streams: applies the write, then
///
///   a_c  = (N(key_c) * key_norm_c) . (N(R_c) * query_norm_c) / sqrt(width)
///   G_c  = sigmoid(sign(a_c) sqrt(max(|a_c|, 1e-6))) value
///   U_t  = N(G_c) * conv_norm_c, for all c
///   R   += G + silu(sum_j(conv[j] * U_{t - (conv_kernel - 1 - j) dilation}))
///
/// U is zero before position 0.
struct MixNgrams {
  int hc_count = 0;
  int width = 0;
  int conv_kernel = 0;
  int dilation = 0;
  float epsilon = 0;
  float* residual = nullptr;  ///< [step.size, hc_count, width], updated
  PendingWrite write;
  const float* key = nullptr;         ///< [step.size, hc_count, width]
  const float* value = nullptr;       ///< [step.size, width]
  const float* key_norm = nullptr;    ///< [hc_count, width]
  const float* query_norm = nullptr;  ///< [hc_count, width]
  const float* conv_norm = nullptr;   ///< [hc_count, width]
  const float* conv = nullptr;        ///< [hc_count * width, conv_kernel]
  StateRing history;                  ///< Holds U, and is updated; reaches (conv_kernel - 1) * dilation back.
};

}  // namespace varve::ops
