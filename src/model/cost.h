// The least work that a token needs: what measured speeds are held against.
#pragma once

#include "model/weights.h"

namespace varve::model {

/// The weights, recurrent state and cache that generating the token at `position` moves. In a step of several
/// `streams` they share the dense weights, and the experts that chance has them pick alike.
double bytes_per_generated_token(const Geometry& geometry, const Weights& weights, ops::KvFormat format,
                                 int position, int streams = 1);

/// For the prompt's token at `position`, without the head. A multiply-add counts as two.
double flops_per_prompt_token(const Geometry& geometry, const Weights& weights, int position);

}  // namespace varve::model
