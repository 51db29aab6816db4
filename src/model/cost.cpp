#include "model/cost.h"

#include <algorithm>
#include <cmath>

namespace varve::model {
namespace {

/// Of a stack of experts, a token uses only its own.
double matrices_used(const Geometry& geometry, const ops::Matrix& matrix) {
  return matrix.count > 1 ? geometry.feed_forward.used : 1;
}

double state_values(const DeltaNetShape& shape) { return 1.0 * shape.value_width() * shape.head_width; }

double tokens_attended(const Geometry& geometry, LayerKind kind, int position) {
  const IndexerShape& indexer = geometry.indexer;
  if (kind == LayerKind::kDenseAttention) return position + 1;
  return std::min(position + 1,
                  indexer.budget * indexer.block_tokens + (position + 1) % indexer.block_tokens);
}

double blocks_scored(const Geometry& geometry, LayerKind kind, int position) {
  if (kind == LayerKind::kDenseAttention) return 0;
  const int blocks = (position + 1) / geometry.indexer.block_tokens;
  return blocks > geometry.indexer.budget ? blocks : 0;
}

}  // namespace

double bytes_per_generated_token(const Geometry& geometry, const Weights& weights, ops::KvFormat format,
                                 int position, int streams) {
  double bytes = 0;
  for (const ops::Matrix* matrix : weights.matrices()) {
    const double unused = std::pow(1 - matrices_used(geometry, *matrix) / matrix->count, streams);
    bytes += (1 - unused) * static_cast<double>(matrix->bytes()) / streams;
  }
  for (const LayerKind kind : geometry.layers) {
    if (kind == LayerKind::kDeltaNet) {
      bytes += 2 * sizeof(float) * state_values(geometry.delta_net);  // Read, and written back.
    } else {
      const ops::KvCache cache(format, geometry.attention.kv_heads, geometry.attention.head_width, {});
      const ops::BlockKeyCache block_keys{.format = format, .width = geometry.indexer.width};
      bytes += cache.heads * (cache.keys.cell_bytes() + cache.values.cell_bytes()) *
                   tokens_attended(geometry, kind, position) +
               block_keys.cell_bytes() * blocks_scored(geometry, kind, position);
    }
  }
  return bytes;
}

double flops_per_prompt_token(const Geometry& geometry, const Weights& weights, int position) {
  constexpr int kFlopsPerStateValue = 7;  // The decay, and three multiply-adds.
  double flops = 0;
  for (const ops::Matrix* matrix : weights.matrices()) {
    if (matrix == &weights.tensors().head) continue;
    flops += 2 * matrices_used(geometry, *matrix) * matrix->rows * matrix->columns;
  }
  for (const LayerKind kind : geometry.layers) {
    if (kind == LayerKind::kDeltaNet) {
      flops += kFlopsPerStateValue * state_values(geometry.delta_net);
    } else {
      flops += 4 * geometry.attention.query_width() * tokens_attended(geometry, kind, position) +
               2 * geometry.indexer.query_width() * blocks_scored(geometry, kind, position);
    }
  }
  return flops;
}

}  // namespace varve::model
