#include "engine/offload/expert_store.h"

#include <algorithm>
#include <utility>

#include "ops/pinning.h"
#include "platform/memory.h"
#include "quant/reorder.h"

namespace varve::engine {

void for_each_extent(const gguf::ModelFile& file, const ops::FeedForward& stack,
                     FunctionRef<void(const MappedFile&, MappedFile::Bytes)> visit) {
  for (const ops::Matrix& matrix : {stack.gate, stack.up, stack.down}) {
    const ops::Matrix last = matrix[matrix.count - 1];
    visit(file.shard_of(matrix.data), {matrix.data, last.row(last.rows)});
  }
}

ExpertStore::ExpertStore(const gguf::ModelFile& file, std::vector<ops::FeedForward> stacks)
    : file_(&file), stacks_(std::move(stacks)) {}

ops::FeedForward ExpertStore::as_blobs(int layer, ops::FeedForward stack, const std::byte* first,
                                       std::int64_t stride) const {
  for (ops::Matrix* matrix : {&stack.gate, &stack.up, &stack.down}) {
    if (blobs(layer) != nullptr) matrix->type = quant::reordered_type(matrix->type, matrix->columns);
    matrix->data = reinterpret_cast<const std::uint8_t*>(first);
    matrix->stride = stride;
    first += padded_bytes(*matrix);
  }
  return stack;
}

void ExpertStore::request(int layer, int expert) const {
  if (blobs(layer) != nullptr) return;
  for_each_extent(*file_, stacks_[layer][expert],
                  [](const MappedFile& shard, MappedFile::Bytes bytes) { shard.request(bytes); });
}

void ExpertStore::copy(int layer, int expert, std::byte* blob) const {
  if (blobs(layer) == nullptr) return read(layer, expert, blob, /*reorders=*/false);
  const std::int64_t bytes = blob_bytes(stacks_[layer]);
  std::copy_n(blobs(layer) + expert * bytes, bytes, blob);
}

void ExpertStore::read(int layer, int expert, std::byte* blob, bool reorders) const {
  const ops::FeedForward own = stacks_[layer][expert];
  for (const ops::Matrix& matrix : {own.gate, own.up, own.down}) {
    const auto bytes = static_cast<std::size_t>(matrix.bytes());
    file_->shard_of(matrix.data).read({matrix.data, bytes}, blob);
    // The matrix is still in this core's cache.
    if (reorders)
      quant::reorder(quant::reordered_type(matrix.type, matrix.columns),
                     {reinterpret_cast<std::uint8_t*>(blob), bytes});
    blob += padded_bytes(matrix);
  }
}

void ExpertStore::load(int layers, ops::Backend& host, ops::CopyStream* copy_stream, ThreadPool& threads,
                       FunctionRef<void(std::int64_t)> progress) {
  constexpr int kTaskExperts = 8;
  const int experts = stacks_[0].gate.count;
  // Layers are pinned one by one, so each has whole pages.
  const auto bytes_of = [&](int layer) {
    return round_up(experts * blob_bytes(stacks_[layer]), ops::kPinPageBytes);
  };
  std::int64_t total = 0;
  for (int layer = 0; layer < layers; ++layer) total += bytes_of(layer);
  arena_ = host.allocate(total);
  platform::prefer_huge_pages(arena_.get(), total);
  platform::keep_from_child_processes(arena_.get(), total);

  std::int64_t done = 0;
  std::byte* first = arena_.get();
  for (int layer = 0; layer < layers; first += bytes_of(layer++)) {
    threads.try_each(ceil_div(experts, kTaskExperts), [&](std::int64_t task) {
      const int begin = static_cast<int>(task) * kTaskExperts;
      const int end = std::min(begin + kTaskExperts, experts);
      for (int expert = begin; expert < end; ++expert) request(layer, expert);
      for (int expert = begin; expert < end; ++expert)
        read(layer, expert, first + expert * blob_bytes(stacks_[layer]), /*reorders=*/true);
    });
    // The page cache would hold a second copy, and would push other programs out of RAM.
    for_each_extent(*file_, stacks_[layer],
                    [](const MappedFile& shard, MappedFile::Bytes bytes) { shard.uncache(bytes); });
    blobs_.push_back(first);
    if (copy_stream != nullptr && pinned_layers() == layer) {
      if (ops::Buffer pin = copy_stream->pin({first, static_cast<std::size_t>(bytes_of(layer))}))
        pins_.push_back(std::move(pin));
    }
    progress(done += stacks_[layer].bytes());
  }
}

}  // namespace varve::engine
