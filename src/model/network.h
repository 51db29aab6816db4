#pragma once

#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "model/activations.h"
#include "model/forward.h"
#include "model/input_writer.h"
#include "model/state.h"
#include "model/weights.h"
#include "ops/backend.h"

namespace varve::model {

/// Gets the logits after the token at `position`. They are its to change, and last until the next step.
using LogitSink = FunctionRef<void(int position, std::span<float> logits)>;

/// A model loaded on a back end, which runs steps. Its caller keeps the steps within the capacity, checks the
/// tokens, and fills the page tables.
class Network {
 public:
  /// The file, the back end and the threads outlive it, and the back end serves no other network.
  /// `progress` gets the bytes of weights loaded so far, and may throw to stop.
  Network(const gguf::ModelFile& file, Geometry geometry, const Capacity& capacity, ops::Backend& backend,
          ThreadPool& threads, FunctionRef<void(std::int64_t)> progress);

  /// Reads a chunk of a prompt, and gives `sink` the logits from position `logits_from` on. If there are none
  /// the device may still be at work on return, and the next chunk's inputs are made meanwhile.
  void read(const Run& run, int logits_from, LogitSink sink);

  /// Runs generated rows of distinct sequences. Returns a row of logits for each, as LogitSink gets them.
  std::span<float> generate(std::span<const Run> runs);

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] const State& state() const { return state_; }
  PhaseClock& clock() { return clock_; }

 private:
  Forward forward(const ops::Step& step);
  void download_logits(int rows);
  [[nodiscard]] std::span<float> staged_logits(int rows) const;

  Geometry geometry_;
  Capacity capacity_;
  ops::Backend& backend_;
  ThreadPool& threads_;
  Weights weights_;
  InputWriter input_writer_;
  ops::Buffer memory_;
  Arena arena_;
  State state_;
  Activations activations_;
  ops::Buffer input_staging_;
  ops::Buffer logit_staging_;
  PhaseClock clock_;
};

/// The device memory that a Network takes beyond its weights.
struct Footprint {
  std::int64_t pages = 0;
  std::int64_t slots = 0;
  std::int64_t activations = 0;

  [[nodiscard]] std::int64_t total() const { return pages + slots + activations; }
};

Footprint footprint(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format);

}  // namespace varve::model
