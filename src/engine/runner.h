#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/device.h"
#include "engine/experts/offloader.h"
#include "engine/page_pool.h"
#include "model/network.h"
#include "varve/model.h"

namespace varve::engine {

/// A copy of a sequence's recurrent state. It holds for as long as the sequence keeps its first `tokens`.
struct Checkpoint {
  int tokens = 0;
  std::vector<std::byte> slot;
};

/// A sequence's next tokens, at most ops::kMaxGeneratedRun of them.
struct Feed {
  int sequence = 0;
  std::span<const Token> tokens;
};

/// What a runner is given beyond its model.
struct Loading {
  model::Capacity capacity;
  Placement placement;
  /// Gets the ranking of a cache of experts, before the cache is filled from it.
  std::function<void(Ranking&)> prepare_ranking;
};

/// A loaded model and its sequences: their tokens, their pages and their slots of state.
class Runner {
 public:
  /// The file and the device outlive it. `progress` gets the bytes loaded so far, and may throw to stop.
  Runner(const gguf::ModelFile& file, const model::Geometry& geometry, const Loading& loading, Device& device,
         FunctionRef<void(std::int64_t)> progress);

  [[nodiscard]] const model::Capacity& capacity() const { return capacity_; }
  [[nodiscard]] std::span<const Token> tokens(int sequence) const { return tokens_[sequence]; }
  [[nodiscard]] int length(int sequence) const { return static_cast<int>(tokens_[sequence].size()); }
  /// Null unless the experts are cached.
  Offloader* offloader() { return dynamic_cast<Offloader*>(experts_.get()); }

  /// How `read_pass` would go on with a prompt of `size` tokens. Chunks end at multiples of Capacity::chunk,
  /// wherever reading began. Only where experts cross the link has a pass several.
  model::PassShape next_pass(int sequence, int size);

  /// Reads the next pass of `prompt`, whose start the sequence already holds. `sink` gets the logits from
  /// position `logits_from` on. Within a pass, `on_progress` gets the share done, about once for each chunk.
  /// If it throws, the sequence must be restored.
  void read_pass(
      int sequence, std::span<const Token> prompt, int logits_from, model::LogitSink sink,
      FunctionRef<void(double)> on_progress = [](double /*share*/) {});

  /// One step of generated rows, for distinct sequences. The logits, a row for each token, last until the
  /// next.
  std::span<float> step(std::span<const Feed> feeds);
  std::span<float> step(int sequence, Token token);

  model::PhaseClock& clock() { return network_.clock(); }

  void save(int sequence, Checkpoint& checkpoint);
  /// An empty checkpoint starts the sequence anew.
  void restore(int sequence, const Checkpoint& checkpoint);

 private:
  model::Run append(int sequence, std::span<const Token> tokens);
  [[nodiscard]] std::int64_t pages_end() const { return pages_.extent() * page_bytes_; }

  model::Capacity capacity_;
  ops::Backend& backend_;
  PagePool pages_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<model::Run> runs_;
  std::int64_t page_bytes_;
  std::int64_t pool_bytes_;
  ops::Buffer pool_;  ///< Pages from its start, and the workspace of a prompt at its end.
  std::unique_ptr<model::ExpertSource> experts_;
  model::Network network_;
};

}  // namespace varve::engine
