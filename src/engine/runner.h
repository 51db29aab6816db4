#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/device.h"
#include "engine/page_pool.h"
#include "engine/plan.h"
#include "model/network.h"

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

/// Plans for `device` as it is now.
Plan plan_for(const Device& device, const model::Geometry& geometry, const model::Weights& weights,
              const Settings& settings, int sequences = 1);

/// A loaded model and its sequences: their tokens, their pages and their slots of state.
class Runner {
 public:
  /// The file and the device outlive it. `progress` gets the bytes loaded so far, and may throw to stop.
  Runner(const gguf::ModelFile& file, const model::Geometry& geometry, const model::Capacity& capacity,
         Device& device, FunctionRef<void(std::int64_t)> progress);

  [[nodiscard]] const model::Capacity& capacity() const { return capacity_; }
  [[nodiscard]] std::span<const Token> tokens(int sequence) const { return tokens_[sequence]; }
  [[nodiscard]] int length(int sequence) const { return static_cast<int>(tokens_[sequence].size()); }

  /// Reads the next chunk of `prompt`, whose start the sequence already holds. Chunks end at multiples of
  /// Capacity::chunk, wherever reading began. `sink` gets the logits from position `logits_from` on.
  void read_chunk(int sequence, std::span<const Token> prompt, int logits_from, model::LogitSink sink);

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

  model::Capacity capacity_;
  ops::Backend& backend_;
  PagePool pages_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<model::Run> runs_;
  model::Network network_;
};

}  // namespace varve::engine
