#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "engine/device.h"
#include "engine/experts/offloader.h"
#include "engine/sequence.h"
#include "model/network.h"
#include "model/vision/tower.h"

namespace varve::engine {

/// A sequence's next tokens, at most ops::kMaxGeneratedRun of them.
struct Feed {
  int sequence = 0;
  std::span<const Token> tokens;
  int drafts = 0;  ///< How many of the last are drafts.
};

/// What a runner is given beyond its model.
struct Loading {
  model::Capacity capacity;
  Placement placement;
  /// Gets the ranking of a cache of experts, before the cache is filled from it.
  std::function<void(Ranking&)> prepare_ranking;
};

/// What is wanted of a pass of a prompt.
struct PassOrder {
  std::span<const int> cuts;                ///< Ascending. Chunks end there too.
  std::function<void(CheckpointRef)> keep;  ///< Gets a checkpoint for each cut, as far as there is room.
  int logits_from = std::numeric_limits<int>::max();
  std::function<void(int position, std::span<float> logits)> sink;
  /// Gets the share done, after each layer of each chunk. Once the back end has finished, it may run steps of
  /// other sequences. If it throws, this one must be restored.
  std::function<void(double)> between;
};

/// A loaded model and its sequences. One thread calls at a time. Unless a sequence has reserved its pages,
/// a step does that, and throws if there is no room.
///
/// The device's pool has pages from its start, and the sequences' slots at its end, so the highest sequences
/// are best used first. A pass works just below the slots in use, and a cache of experts has all the rest.
class Runner {
 public:
  /// The file and the device outlive it. `progress` gets the bytes loaded so far, and may throw to stop.
  Runner(const gguf::ModelFile& file, const model::Geometry& geometry, const Loading& loading, Device& device,
         FunctionRef<void(std::int64_t)> progress);

  [[nodiscard]] const model::Capacity& capacity() const { return capacity_; }
  [[nodiscard]] const model::Geometry& geometry() const { return network_.geometry(); }
  [[nodiscard]] const model::State& state() const { return network_.state(); }
  [[nodiscard]] std::span<const Token> tokens(int sequence) const { return sequences_[sequence].tokens; }
  [[nodiscard]] int length(int sequence) const { return sequences_[sequence].length(); }
  Sequence& sequence(int index) { return sequences_[index]; }
  Pages& pages() { return pages_; }
  ops::Backend& backend() { return backend_; }
  model::PhaseClock& clock() { return network_.clock(); }
  /// Null unless the experts are cached.
  Offloader* offloader() { return dynamic_cast<Offloader*>(experts_.get()); }

  /// Where the chunks of the next pass end, for a prompt of `size` tokens: at `cuts`, and at multiples of
  /// Capacity::chunk. Only where experts cross the link has a pass several.
  std::vector<int> next_pass(int sequence, int size, std::span<const int> cuts = {});
  /// Reads the next pass of `prompt`, whose start the sequence already holds.
  void read_pass(int sequence, std::span<const Token> prompt, const PassOrder& order = {});

  /// Tower::embed, in the room of a pass of that sequence, which has reserved its pages.
  std::vector<float> embed(int sequence, const image::Pixels& pixels, FunctionRef<void()> between);

  /// One step of generated rows, for distinct sequences. The logits, a row for each token, last until the
  /// next. Each feed with drafts must then be settled.
  std::span<float> step(std::span<const Feed> feeds);
  std::span<float> step(int sequence, Token token);
  /// Keeps the first `accepted` of the feed's drafts.
  void settle(const Feed& feed, int accepted);

  /// The draft block's logits for the token after each feed, which stays unfed. A feed is first the next
  /// token alone, and then longer by one in each call.
  std::span<float> draft(std::span<const Feed> feeds);

  /// Null if there is no room for a checkpoint, or the sequence is empty.
  CheckpointRef save(int sequence);
  /// Null starts the sequence anew, and so does a lack of room, which returns false. Not within a pass.
  bool restore(int sequence, const Checkpoint* checkpoint);

 private:
  void reserve(int sequence, int size);
  void catch_up(int sequence, int positions);
  void run_pass(int sequence, std::span<const int> ends, int begin, const PassOrder& order);
  void in_workspace(int sequence, std::int64_t bytes, int rows, FunctionRef<void(std::byte*)> work);
  [[nodiscard]] int pass_ceiling() const;
  /// The end of what is free, while `sequence` and the open ones have their slots.
  [[nodiscard]] std::int64_t slots_start(int sequence) const;
  [[nodiscard]] std::int64_t pages_end() const { return pages_.extent() * footprint_.page; }

  model::Capacity capacity_;
  ops::Backend& backend_;
  model::Footprint footprint_;
  std::int64_t first_slot_;
  ops::Buffer pool_;
  std::unique_ptr<model::ExpertSource> experts_;
  model::Network network_;
  std::optional<model::Tower> tower_;
  Pages pages_;
  std::vector<Sequence> sequences_;
  std::vector<model::Run> runs_;
};

}  // namespace varve::engine
