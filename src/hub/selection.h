// Picks a model's files by their paths, alike in the hub's listing and in the cache.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/names.h"

namespace varve::hub {

/// Every shard, in order. Throws if the name fits no model or several, or if a shard is missing.
std::vector<std::string> select_shards(std::span<const std::string> paths, const ModelName& name);

/// The draft layer: by preference in Q8_0, and one that borrows the embedding and the head of the model.
std::optional<std::string> select_draft(std::span<const std::string> paths);

/// The vision tower, by preference in 16 bits.
std::optional<std::string> select_mmproj(std::span<const std::string> paths);

bool is_model_path(const std::string& path);

}  // namespace varve::hub
