#include "engine/executor/model_runner.h"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <format>
#include <utility>

#include "varve/error.h"

namespace varve::engine {

ModelRunner::ModelRunner(const gguf::ModelFile& file, model::ModelConfig config,
                         std::vector<std::unique_ptr<Stage>> stages)
    : config_(std::move(config)),
      pipeline_(std::move(stages)),
      capacity_(pipeline_[0].layout().capacity),
      staging_(file, config_, pipeline_),
      pages_(pipeline_, capacity_.pages(), pipeline_[0].layout().placement.cache_ram) {
  for (int index = 0; index < capacity_.sequences; ++index) sequences_.emplace_back(index, pages_);
}

int ModelRunner::lowest_sequence(int sequence) const {
  return std::min(static_cast<int>(std::ranges::find_if(sequences_, &Sequence::is_open) - sequences_.begin()),
                  sequence);
}

PoolUsage ModelRunner::usage_during_prefill(int sequence) const {
  constexpr int kPagesEach = 16;
  const auto others = static_cast<int>(std::ranges::count_if(sequences_, &Sequence::is_open)) - 1;
  const int pages =
      pipeline_.caches_experts() ? pages_.extent() + kPagesEach * others : pages_.device_pages();
  return {std::clamp(pages, pages_.extent(), pages_.device_pages()), lowest_sequence(sequence)};
}

void ModelRunner::reserve(int sequence, int size) {
  if (size <= capacity_.context && sequences_[sequence].reserve(size)) return;
  throw Error(std::format("the KV cache has no room for {} tokens", size), "use a larger --context",
              Error::Kind::kContextFull);
}

void ModelRunner::decode(std::span<const SequenceInput> inputs) {
  runs_.clear();
  int rows = 0;
  for (const SequenceInput& input : inputs) {
    Sequence& own = sequences_[input.sequence];
    const int begin = own.length();
    const int size = static_cast<int>(input.tokens.size());
    reserve(input.sequence, begin + size);
    own.tokens.insert(own.tokens.end(), input.tokens.begin(), input.tokens.end());
    // The MTP block catches up only when the step would overwrite a hidden state that it has yet to read.
    if (own.length() - own.mtp_length > ops::kMaxDecodeRun) catch_up_mtp(input.sequence, begin);
    // If every row counts as a draft, a GPU updates the state while it waits for the next step's projections.
    const int drafts = pipeline_.backend().is_host() ? input.drafts : size;
    runs_.push_back(
        {input.sequence, own.tokens, size, drafts, own.images, std::exchange(own.uncommitted, drafts)});
    rows += size;
  }

  const PoolUsage usage{pages_.extent(), lowest_sequence(inputs[0].sequence)};
  const model::Network::Task task{.rows = rows, .is_one_run = inputs.size() == 1};
  Stage::Input activations = staging_.write_decode(runs_, rows);
  for (const auto& stage : pipeline_.stages()) {
    const Stage::Output output = stage.get() == &pipeline_.last()
                                     ? std::as_writable_bytes(staging_.top_logits(rows))
                                     : staging_.between_stages(rows);
    if (stage == pipeline_.stages().front()) {
      pipeline_.first().decode(task, usage, activations, output,
                               [&] { staging_.write_decode_ngrams(runs_, rows); });
    } else {
      stage->decode(task, usage, activations, output);
    }
    stage->finish();
    activations = output;
  }
}

void ModelRunner::commit(const SequenceInput& input, int accepted) {
  sequences_[input.sequence].tokens.resize(length(input.sequence) - input.drafts + accepted);
  sequences_[input.sequence].uncommitted -= input.drafts - accepted;
}

void ModelRunner::catch_up_state(int sequence) {
  const int drafts = std::exchange(sequences_[sequence].uncommitted, 0);
  if (drafts == 0) return;
  for (const auto& stage : pipeline_.stages()) stage->commit(sequence, drafts);
}

void ModelRunner::run_mtp(const model::Network::Task& task, std::span<const model::Run> runs) {
  const auto logit_rows = static_cast<int>(task.work == model::Network::Work::kMtpLogits ? runs.size() : 0);
  pipeline_.last().decode(task, {}, staging_.write_mtp(runs, task.rows),
                          std::as_writable_bytes(staging_.top_logits(logit_rows)));
  pipeline_.last().finish();
}

void ModelRunner::store_mtp(const model::Run& run) {
  run_mtp({model::Network::Work::kMtpKv, run.size}, {&run, 1});
}

/// The rows that the MTP block lacks of the sequence's first `positions`. Their count may be 0 or less.
model::Run ModelRunner::mtp_run(int sequence, int positions) const {
  const Sequence& own = sequences_[sequence];
  return {sequence, std::span(own.tokens).subspan(1, positions), positions - own.mtp_length, 0, own.images};
}

void ModelRunner::catch_up_mtp(int sequence, int positions) {
  if (!config_.mtp || sequences_[sequence].mtp_length >= positions) return;
  store_mtp(mtp_run(sequence, positions));
  sequences_[sequence].mtp_length = positions;
}

/// Gives the MTP block all positions of these sequences but their last, in as few steps as hold the rows.
void ModelRunner::catch_up_mtp(std::span<const SequenceInput> inputs) {
  runs_.clear();
  int rows = 0;
  const auto flush = [&] {
    if (rows > 0) run_mtp({model::Network::Work::kMtpKv, std::exchange(rows, 0)}, runs_);
    runs_.clear();
  };
  for (const SequenceInput& input : inputs) {
    const model::Run run = mtp_run(input.sequence, length(input.sequence) - 1);
    if (rows + run.size > capacity_.decode_rows()) flush();
    if (run.size > 0) rows += runs_.emplace_back(run).size;
  }
  flush();
}

void ModelRunner::draft(std::span<const SequenceInput> inputs, int head_halvings) {
  for (const SequenceInput& input : inputs)
    reserve(input.sequence, length(input.sequence) + static_cast<int>(input.tokens.size()));
  // The rows of a lone sequence end with the draft's, so one step serves both.
  const int first = inputs[0].sequence;
  const int earlier_rows = inputs.size() == 1 ? std::max(mtp_run(first, length(first) - 1).size, 0) : 0;
  if (earlier_rows == 0) catch_up_mtp(inputs);
  for (const SequenceInput& input : inputs) sequences_[input.sequence].mtp_length = length(input.sequence);
  // A run is a view of its sequence's tokens, so the inputs are appended for the time of this call.
  const auto resize = [&](int sign) {
    for (const SequenceInput& input : inputs)
      sequences_[input.sequence].tokens.resize(length(input.sequence) + sign * std::ssize(input.tokens));
  };
  resize(1);
  const boost::scope::scope_exit take_back([&] { resize(-1); });
  runs_.clear();
  for (const SequenceInput& input : inputs) {
    const std::span<Token> tokens = sequences_[input.sequence].tokens;
    std::ranges::copy(input.tokens, tokens.last(input.tokens.size()).begin());
    runs_.push_back(
        {input.sequence, tokens.subspan(1), earlier_rows + 1, 0, sequences_[input.sequence].images});
  }
  run_mtp({.work = model::Network::Work::kMtpLogits,
           .rows = earlier_rows + static_cast<int>(runs_.size()),
           .head_halvings = head_halvings,
           .kv_rows = earlier_rows},
          runs_);
}

std::span<const ops::TokenLogit> ModelRunner::top_logits(int row) const {
  return staging_.top_logits(row + 1).last(ops::TopLogits::kCount);
}

std::span<float> ModelRunner::download_logits(int first_row, int rows) {
  const std::span<float> logits = staging_.logits(first_row + rows).last(staging_.logits(rows).size());
  pipeline_.last().download_logits(first_row, std::as_writable_bytes(logits));
  pipeline_.last().finish();
  return logits;
}

std::span<float> ModelRunner::step(int sequence, Token token) {
  const SequenceInput input{sequence, {&token, 1}};
  decode({&input, 1});
  return download_logits(0, 1);
}

CheckpointRef ModelRunner::save(int sequence) {
  Sequence& own = sequences_[sequence];
  if (own.length() == 0 || !own.reserve(own.length())) return nullptr;
  const std::shared_ptr<Checkpoint> checkpoint = pages_.allocate_checkpoint();
  if (!checkpoint) return nullptr;
  catch_up_state(sequence);
  catch_up_mtp(sequence, own.length() - 1);
  own.copy_state(*checkpoint, {0, pipeline_.slot_bytes()});
  own.seal(*checkpoint, own.length());
  return checkpoint;
}

bool ModelRunner::restore(int sequence, const Checkpoint* checkpoint) {
  sequences_[sequence].clear();
  if (pipeline_.caches_experts()) {
    // On the GPU, other chats' pages would take the place of cached experts.
    pages_.swap_out_idle(checkpoint != nullptr ? checkpoint->pages : std::span<const KvPageRef>());
    pipeline_.finish();
    for (const auto& stage : pipeline_.stages()) stage->claim_slots(lowest_sequence(sequence));
  }
  // At position 0 the ops ignore the state slot, so it needs no clearing.
  return checkpoint == nullptr || sequences_[sequence].restore(*checkpoint);
}

}  // namespace varve::engine
