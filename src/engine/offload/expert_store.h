#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/offload/layout.h"
#include "gguf/model_file.h"
#include "ops/backend.h"

namespace varve::engine {

/// The host's copy of the experts. The first layers are blobs in one arena, pinned as far as the system
/// allows. The others are read from the file whenever they are wanted.
///
/// The arena's blocks are reordered where quant/reorder.h has a type for them, and the GPU caches them so.
/// The other layers keep the file's order, since they would pay for reordering at every use.
class ExpertStore {
 public:
  /// The file must outlive this object.
  ExpertStore(const gguf::ModelFile& file, std::vector<ops::FeedForward> stacks);

  /// Fills the arena, in memory of `host`, and pins it unless `copy_stream` is null. `progress` gets the
  /// bytes read so far, and may throw to stop.
  void load(int layers, ops::Backend& host, ops::CopyStream* copy_stream, ThreadPool& threads,
            FunctionRef<void(std::int64_t)> progress);

  /// A layer's experts as they lie in the file.
  [[nodiscard]] const ops::FeedForward& stack(int layer) const { return stacks_[layer]; }
  /// Returns the layer's first blob, or null if the layer is not in the arena.
  [[nodiscard]] const std::byte* blobs(int layer) const {
    return layer < std::ssize(blobs_) ? blobs_[layer] : nullptr;
  }
  /// Returns the GPU's address of the layer's first blob, or null if the layer is not pinned.
  [[nodiscard]] const std::byte* pinned(int layer) const {
    return layer < pinned_layers() ? pins_[layer].get() : nullptr;
  }
  [[nodiscard]] int pinned_layers() const { return static_cast<int>(pins_.size()); }
  /// Returns a view of `stack`, which is the layer's, as blobs of this store that start at `first` and lie
  /// `stride` bytes apart.
  [[nodiscard]] ops::FeedForward as_blobs(int layer, ops::FeedForward stack, const std::byte* first,
                                          std::int64_t stride) const;

  /// Starts reading an expert from disk, unless it is in the arena. It does not wait.
  void request(int layer, int expert) const;
  /// Writes an expert's blob, from the arena or the file. Any number of threads may call this at once.
  void copy(int layer, int expert, std::byte* blob) const;

 private:
  /// Writes an expert's blob from the file.
  void read(int layer, int expert, std::byte* blob, bool reorders) const;

  const gguf::ModelFile* file_;
  std::vector<ops::FeedForward> stacks_;
  ops::Buffer arena_;
  std::vector<const std::byte*> blobs_;
  std::vector<ops::Buffer> pins_;
};

/// Calls `visit` with the bytes in the file of each of a stack's three matrices, from its first expert to its
/// last.
void for_each_extent(const gguf::ModelFile& file, const ops::FeedForward& stack,
                     FunctionRef<void(const MappedFile&, MappedFile::Bytes)> visit);

}  // namespace varve::engine
