#pragma once

#include "base/digest.h"
#include "model/geometry.h"
#include "ops/kv_cache.h"

namespace varve::engine {

/// Changes with whatever would change a checkpoint's bytes. Reading a whole model would take minutes, so it
/// takes the files' sizes and dates, and a sample of every tensor.
Digest cache_identity(const gguf::ModelFile& file, const model::Geometry& geometry, ops::KvFormat kv_format,
                      bool hc_q8);

/// The same for one file.
Digest file_identity(const gguf::ModelFile& file);

}  // namespace varve::engine
