#include "engine/cache/identity.h"

#include <algorithm>
#include <format>

#include "engine/settings.h"

namespace varve::engine {
namespace {

void describe(const gguf::ModelFile& file, std::string& text, bool with_dates = true) {
  constexpr std::size_t kSampleBytes = 256;
  for (const gguf::Tensor& tensor : file.tensors()) {
    const MappedFile& shard = file.shard_of(tensor.bytes.data());
    text += std::format("{} {} {} {}\n", tensor.name, tensor.bytes.size(), shard.bytes().size(),
                        with_dates ? shard.modified_at() : 0);
    const auto sample = tensor.bytes.first(std::min(tensor.bytes.size(), kSampleBytes));
    text.resize(text.size() + sample.size());
    shard.read(sample, &text[text.size() - sample.size()]);
  }
}

}  // namespace

Digest cache_identity(const gguf::ModelFile& file, const Pipeline& pipeline) {
  const model::Geometry& geometry = pipeline.last().layout().geometry;
  const model::Capacity& capacity = pipeline.last().layout().capacity;
  std::string text = std::format("{} {} {}\n", name_of(capacity.kv_format.value()), capacity.hc_q8,
                                 geometry.draft.has_value());
  for (int stage = 1; stage < pipeline.size(); ++stage)
    text += std::format("{}\n", pipeline[stage].layout().geometry.earlier_layers);
  describe(file, text);
  if (geometry.draft && geometry.draft->file) describe(*geometry.draft->file, text);
  return digest_of(std::as_bytes(std::span(text)));
}

Digest file_identity(const gguf::ModelFile& file) {
  std::string text;
  describe(file, text);
  return digest_of(std::as_bytes(std::span(text)));
}

Digest content_identity(const gguf::ModelFile& file) {
  std::string text;
  describe(file, text, false);
  return digest_of(std::as_bytes(std::span(text)));
}

}  // namespace varve::engine
