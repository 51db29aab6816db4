#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "model/forward.h"
#include "model/memory/activations.h"
#include "model/memory/state.h"
#include "model/weights/weights.h"
#include "ops/backend.h"

namespace varve::model {

/// Where a network keeps what it does not own.
struct ExternalBuffers {
  std::byte* pages = nullptr;  ///< Device memory for State.
  std::byte* slots = nullptr;
  ExpertSource* experts = nullptr;      ///< If null, the back end holds them.
  ExpertSource* mtp_experts = nullptr;  ///< The MTP block's, as layer 0. A GPU has both sources or neither.
  DenseSource* dense = nullptr;         ///< If null, the back end holds all dense weights.
};

inline constexpr int kMostHeadHalvings = 2;

/// Returns how many of the first tokens a draft chooses among, when its head is halved so often.
constexpr int draft_vocabulary(int vocabulary, int halvings) {
  return std::min(round_up(vocabulary >> halvings, 256), vocabulary);
}

/// A model, or a part of one, loaded on a back end. Its caller keeps the steps within the capacity, and fills
/// the page tables.
class Network {
 public:
  enum class Work : std::uint8_t {
    kModel,  ///< Runs the layers. The output is each row's ops::TopLogits, or the Inputs of the next part.
    kMtpKv,  ///< Stores the MTP block's keys and values, for positions whose hidden states are still kept.
    kMtpLogits,  ///< Runs the whole MTP block on one position of each sequence. The output is as for kModel.
  };

  struct Task {
    Work work = Work::kModel;
    int rows = 0;
    int head_halvings = 0;    ///< For kMtpLogits, as `draft_vocabulary` takes it.
    int kv_rows = 0;          ///< For kMtpLogits, how many of the first rows go only as far as in kMtpKv.
    bool is_one_run = false;  ///< For kModel, as in ops::Step.
    bool is_begun =
        false;  ///< Whether `look_ahead` has run its start, so that only n-grams are left to upload.
  };

  /// The staging memory of `look_ahead`. It must be the same in every call for one kind of work.
  struct LookaheadInputs {
    const std::byte* positions = nullptr;  ///< Inputs, as far as Inputs::position_bytes.
    ops::DrawTokens draw;                  ///< The network sets where tokens and embeddings go on the device.
    ops::EmbedTokens embed;
  };

  /// The file, the config and the back end outlive it, and the back end serves no other network.
  /// `progress` gets the bytes of weights loaded so far, and may throw to stop.
  Network(const gguf::ModelFile& file, const ModelConfig& config, const Capacity& capacity,
          ops::Backend& backend, ThreadPool& threads, const ExternalBuffers& buffers,
          FunctionRef<void(std::int64_t)> progress);

  Forward forward(const Activations& activations, const ops::Step& step);

  /// Queues decode rows of distinct sequences. The work is captured as a graph, so `inputs` and `output` must
  /// be the same staging memory in every call.
  ///
  /// For kModel, `write_ngrams` completes the inputs. It is called as late as can be, so that the device may
  /// run the layers before the n-grams' meanwhile.
  void decode(const Task& task, const std::byte* inputs, std::byte* output, FunctionRef<void()> write_ngrams);
  /// Draws a token from each row of the last `decode`, calls Backend::mark, and begins the next task with
  /// those tokens. That takes kModel through the early layers. It takes kMtpLogits through the attention, and
  /// then keeps the last accepted row of each run. The logits stay as they are.
  void look_ahead(const Task& next, LookaheadInputs inputs);
  /// The layers that the device runs while the host samples, or reads n-gram rows.
  [[nodiscard]] int early_layers() const;
  /// Where the last `decode` left a row's logits, in device memory.
  [[nodiscard]] const float* decode_logits(int row) const {
    return decode_.logits + std::int64_t{row} * config_.vocabulary;
  }
  /// Takes the first `drafts` drafts of the sequence's last run into its state, from `first_layer` on.
  void commit(int sequence, int drafts, int first_layer = 0);

  [[nodiscard]] const State& state() const { return state_; }
  PhaseClock& clock() { return clock_; }

 private:
  /// A task may have a graph for each of these.
  enum class Part : std::uint8_t { kDraw, kDrawnStart, kStart, kRest, kWhole };

  void replay(const Task& task, Part part, FunctionRef<void()> queue);
  void queue_layers(const Task& task, int begin, int end, std::byte* output);
  void queue_mtp(const Task& task, const std::byte* inputs, std::byte* output);
  void queue_top_logits(int rows, int vocabulary, std::byte* output);

  const ModelConfig& config_;
  ops::Backend& backend_;
  ExpertSource* experts_;
  ExpertSource* mtp_experts_;
  DenseSource* dense_;
  Weights weights_;
  ops::Buffer memory_;
  Arena arena_;
  State state_;
  Activations decode_;
  PhaseClock clock_;
};

/// Copies the embeddings of the MTP block's Inputs to where Forward::run_mtp_attention takes them.
void upload_mtp_embeddings(ops::Backend& backend, const ModelConfig& config, int size,
                           const std::byte* inputs, const Activations& activations);

/// The memory that a Network takes beyond its weights and its workspaces.
struct MemoryFootprint {
  std::int64_t page = 0;    ///< On the device, for each page in use.
  std::int64_t slot = 0;    ///< On the device, for each sequence in use.
  std::int64_t saved = 0;   ///< What a copy of a slot holds.
  std::int64_t fixed = 0;   ///< On the device: the page tables, and the activations of decode rows.
  std::int64_t inputs = 0;  ///< On the host, for the Inputs that it takes or gives to the next part.
  std::int64_t logits = 0;  ///< On the host, for whole rows of logits and then their top logits.
};

/// The bytes of the top logits of a decode step.
inline std::int64_t top_logits_bytes(const Capacity& capacity) {
  return std::int64_t{sizeof(ops::TokenLogit)} * ops::TopLogits::kCount * capacity.decode_rows();
}

MemoryFootprint footprint(const ModelConfig& config, const Capacity& capacity, ops::KvFormat format);

}  // namespace varve::model
