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
#include "model/workspace.h"
#include "ops/backend.h"

namespace varve::model {

/// Gets the logits after the token at `position`. They are its to change, and last until the next step.
using LogitSink = FunctionRef<void(int position, std::span<float> logits)>;

/// Where a network keeps what it does not own.
struct Lodging {
  std::byte* pages = nullptr;  ///< Device memory for State.
  std::byte* slots = nullptr;
  ExpertSource* experts = nullptr;  ///< If null, the back end holds them.
};

/// How far a pass has come: a chunk has just been through a layer, or through the draft block after them.
struct PassPoint {
  static constexpr int kInputs = -1;

  int chunk = 0;
  int layer = kInputs;
};

/// A model loaded on a back end, which runs steps. Its caller keeps the steps within the capacity, checks the
/// tokens, and fills the page tables.
class Network {
 public:
  /// The file, the back end and the threads outlive it, and the back end serves no other network.
  /// `progress` gets the bytes of weights loaded so far, and may throw to stop.
  Network(const gguf::ModelFile& file, Geometry geometry, const Capacity& capacity, ops::Backend& backend,
          ThreadPool& threads, const Lodging& lodging, FunctionRef<void(std::int64_t)> progress);

  /// Reads a pass of a prompt, and gives `sink` the logits from position `logits_from` on. If there are none
  /// the device may still be at work on return, and the next pass's inputs are made meanwhile.
  ///
  /// The draft block must have all earlier positions but the last, and is left so. `between` may run
  /// generated rows of other sequences. It may throw, which spoils the sequence's slot.
  void read(std::span<const Run> chunks, const Workspace& workspace, int logits_from, LogitSink sink,
            FunctionRef<void(PassPoint)> between);

  /// Starts generated rows of distinct sequences. Once the back end has finished, the result holds a row of
  /// logits for each, as LogitSink gets them.
  std::span<float> generate(std::span<const Run> runs);
  /// Takes the first `drafts` drafts of the sequence's last run into its state.
  void commit(int sequence, int drafts);

  /// Gives the draft block positions whose hidden states are still kept. Its runs are as
  /// InputWriter::write_draft has them.
  void fill_drafts(std::span<const Run> runs);
  /// The same for one position of each sequence, with its logits. The position after it may follow.
  std::span<float> draft(std::span<const Run> runs);

  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] const State& state() const { return state_; }
  PhaseClock& clock() { return clock_; }

 private:
  enum class Work : std::uint8_t { kModel, kDraftCells, kDraftLogits };

  int start(Work work, std::span<const Run> runs);
  void read_draft(Forward& pass, const Run& chunk, const Activations& activations,
                  std::span<std::byte> scratch);
  Forward forward(const Activations& activations, const ops::Step& step);
  Forward begin_chunk(const Run& chunk, const Activations& activations);
  void give_logits(Forward& pass, const Run& chunk, const Activations& activations, int first_wanted,
                   LogitSink sink);
  [[nodiscard]] std::span<float> staged_logits(int rows) const;

  Geometry geometry_;
  Capacity capacity_;
  ops::Backend& backend_;
  ThreadPool& threads_;
  ExpertSource* experts_;
  Weights weights_;
  InputWriter input_writer_;
  ops::Buffer memory_;
  Arena arena_;
  State state_;
  Activations generated_;
  ops::Buffer input_staging_;
  ops::Buffer logit_staging_;
  PhaseClock clock_;
};

/// The memory that a Network takes beyond its weights and its workspaces.
struct Footprint {
  std::int64_t page = 0;     ///< On the device, for each page in use.
  std::int64_t slot = 0;     ///< On the device, for each sequence in use.
  std::int64_t saved = 0;    ///< What a copy of a slot holds.
  std::int64_t fixed = 0;    ///< On the device: the page tables, and the activations of generated rows.
  std::int64_t staging = 0;  ///< On the host.
};

Footprint footprint(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format);

}  // namespace varve::model
