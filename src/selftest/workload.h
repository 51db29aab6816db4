#pragma once

#include <set>

#include "ops/kv_cache.h"
#include "quant/type.h"

namespace varve::selftest {

/// What a model asks of a device, beyond what all models do. It decides which checks run.
struct Workload {
  std::set<quant::Type> types;                   ///< Of all its matrices.
  std::set<quant::Type> expert_types;            ///< Of the routed experts.
  std::set<quant::Type> hyper_connection_types;  ///< Of the hyper-connections.
  std::set<quant::Type> embedding_types;         ///< Of the embeddings, if the device looks ahead.
  ops::KvFormat kv_format = ops::KvFormat::kF16;
  bool selects_blocks = false;
  bool mixes_ngrams = false;
  bool drafts = false;
  bool sees_images = false;
  bool caches_experts = false;
  bool is_thorough = false;  ///< Adds every KV format, and the large and unusual shapes.
};

}  // namespace varve::selftest
