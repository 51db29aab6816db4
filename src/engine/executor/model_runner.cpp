#include "engine/executor/model_runner.h"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <format>
#include <utility>

#include "varve/error.h"

namespace varve::engine {

using Work = model::Network::Work;

ModelRunner::ModelRunner(const gguf::ModelFile& file, model::ModelConfig config,
                         std::vector<std::unique_ptr<Stage>> stages)
    : config_(std::move(config)),
      pipeline_(std::move(stages)),
      capacity_(pipeline_[0].layout().capacity),
      staging_(file, config_, pipeline_),
      lookahead_(pipeline_[0].layout().placement.looks_ahead
                     ? Lookahead::make(file, pipeline_.first(), staging_)
                     : nullptr),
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

void ModelRunner::decode(std::span<const SequenceInput> inputs, const Sequel& sequel) {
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
    runs_.push_back({input.sequence, own.tokens, size, drafts, own.images});
    rows += size;
  }
  const model::Network::Task task =
      adopt_lookahead(Work::kModel)
          .value_or(model::Network::Task{.rows = rows, .is_one_run = inputs.size() == 1});
  for (model::Run& run : runs_)
    run.uncommitted = std::exchange(sequences_[run.sequence].uncommitted, run.drafts);

  const PoolUsage usage{pages_.extent(), lowest_sequence(inputs[0].sequence)};
  if (!task.is_begun) staging_.write_decode(runs_, rows);
  Stage::Input activations = staging_.decode_inputs(rows);
  for (const auto& stage : pipeline_.stages()) {
    const bool is_last = stage.get() == &pipeline_.last();
    const Stage::Output output =
        is_last ? std::as_writable_bytes(staging_.top_logits(rows)) : staging_.between_stages(rows);
    if (stage == pipeline_.stages().front()) {
      pipeline_.first().decode(task, usage, activations, output,
                               [&] { staging_.write_decode_ngrams(runs_, rows); });
    } else {
      stage->decode(task, usage, activations, output);
    }
    is_last ? await_step(begin_sequel(Work::kModel, sequel)) : stage->finish();
    activations = output;
  }
}

std::optional<model::Network::Task> ModelRunner::adopt_lookahead(Work work) {
  const std::optional task = lookahead_ ? lookahead_->adopt(work, runs_) : std::nullopt;
  drop_lookahead();
  return task;
}

/// The early layers have taken the last run into their state, so the other layers follow suit.
void ModelRunner::drop_lookahead() {
  if (!lookahead_) return;
  model::Network& network = pipeline_.first().network();
  for (const int sequence : lookahead_->drop())
    network.commit(sequence, std::exchange(sequences_[sequence].uncommitted, 0), network.early_layers());
}

/// Returns nothing if the sequence is not ready for the next work.
std::optional<ops::Row> ModelRunner::first_row_of_sequel(const model::Run& run, Work done, Work next) const {
  const Sequence& own = sequences_[run.sequence];
  const int end = static_cast<int>(run.tokens.size());
  if (done == Work::kMtpLogits) return ops::Row{run.sequence, end, 1};
  if (next == Work::kMtpLogits) {
    if (own.mtp_length != run.first_position()) return std::nullopt;
    return ops::Row{run.sequence, run.first_position(), run.size};
  }
  const bool has_room = end < std::min(capacity_.context, own.mapped_pages() * ops::kPageTokens);
  const bool mtp_must_catch_up = config_.mtp && end - own.mtp_length >= ops::kMaxDecodeRun;
  if (run.size > 1 || !has_room || mtp_must_catch_up) return std::nullopt;
  return ops::Row{.sequence = run.sequence, .position = end, .run = 1, .drafts = 1, .uncommitted = 1};
}

bool ModelRunner::begin_sequel(Work done, const Sequel& sequel) {
  const bool is_model = sequel.work == Work::kModel;
  if (sequel.rules.empty() || (is_model && !lookahead_->should_begin_step())) return false;
  std::vector<Lookahead::NextRun> next;
  for (const model::Run& run : runs_) {
    const std::optional<ops::Row> first = first_row_of_sequel(run, done, sequel.work);
    if (!first) return false;
    next.push_back({*first, run.images});
  }
  const auto rows = static_cast<int>(sequel.rules.size());
  lookahead_->begin({.work = sequel.work,
                     .rows = rows,
                     .kv_rows = rows - static_cast<int>(next.size()),
                     .is_one_run = is_model && next.size() == 1},
                    next, sequel.rules);
  return true;
}

void ModelRunner::await_step(bool has_sequel) {
  has_sequel ? pipeline_.backend().await_mark() : pipeline_.last().finish();
}

void ModelRunner::commit(const SequenceInput& input, int accepted) {
  sequences_[input.sequence].tokens.resize(length(input.sequence) - input.drafts + accepted);
  sequences_[input.sequence].uncommitted -= input.drafts - accepted;
}

void ModelRunner::catch_up(int sequence) {
  drop_lookahead();
  if (const int drafts = std::exchange(sequences_[sequence].uncommitted, 0); drafts > 0) {
    for (const auto& stage : pipeline_.stages()) stage->commit(sequence, drafts);
  }
  catch_up_mtp(sequence, length(sequence) - 1);
}

void ModelRunner::queue_mtp(const model::Network::Task& task, std::span<const model::Run> runs) {
  drop_lookahead();
  const auto logit_rows = static_cast<int>(task.work == Work::kMtpLogits ? runs.size() : 0);
  pipeline_.last().decode(task, {}, task.is_begun ? Stage::Input() : staging_.write_mtp(runs, task.rows),
                          std::as_writable_bytes(staging_.top_logits(logit_rows)));
}

void ModelRunner::store_mtp(std::span<const model::Run> runs) {
  int rows = 0;
  for (const model::Run& run : runs) rows += run.size;
  if (rows == 0) return;
  queue_mtp({Work::kMtpKv, rows}, runs);
  pipeline_.last().finish();
}

/// Gives the MTP block the sequence's first `positions`. Each needs the token after it.
void ModelRunner::catch_up_mtp(int sequence, int positions) {
  Sequence& own = sequences_[sequence];
  if (!config_.mtp || own.mtp_length >= positions) return;
  const model::Run run{sequence, std::span(own.tokens).subspan(1, positions), positions - own.mtp_length, 0,
                       own.images};
  store_mtp({&run, 1});
  own.mtp_length = positions;
}

/// Takes as few steps as hold the rows, and leaves each run with its last row.
void ModelRunner::store_all_but_last_rows(std::span<model::Run> runs) {
  std::vector<model::Run> earlier;
  int rows = 0;
  for (model::Run& run : runs) {
    const int size = std::exchange(run.size, 1) - 1;
    if (rows + size > capacity_.decode_rows()) {
      store_mtp(std::exchange(earlier, {}));
      rows = 0;
    }
    if (size > 0)
      earlier.push_back({run.sequence, run.tokens.first(run.tokens.size() - 1), size, 0, run.images});
    rows += size;
  }
  store_mtp(earlier);
}

void ModelRunner::draft(std::span<const SequenceInput> inputs, int head_halvings, const Sequel& sequel) {
  for (const SequenceInput& input : inputs)
    reserve(input.sequence, length(input.sequence) + static_cast<int>(input.tokens.size()));
  // A run is a view of its sequence's tokens, so the inputs are appended for the time of this call.
  const auto resize = [&](int sign) {
    for (const SequenceInput& input : inputs)
      sequences_[input.sequence].tokens.resize(length(input.sequence) + sign * std::ssize(input.tokens));
  };
  resize(1);
  const boost::scope::scope_exit take_back([&] { resize(-1); });
  runs_.clear();
  for (const SequenceInput& input : inputs) {
    Sequence& own = sequences_[input.sequence];
    std::ranges::copy(input.tokens, std::span(own.tokens).last(input.tokens.size()).begin());
    // The draft's row follows those that the block still lacks.
    const int known = own.length() - static_cast<int>(input.tokens.size());
    const int size = std::max(known - std::exchange(own.mtp_length, known), 1);
    runs_.push_back({input.sequence, std::span(own.tokens).subspan(1), size, 0, own.images});
  }

  std::optional<model::Network::Task> task = adopt_lookahead(Work::kMtpLogits);
  if (!task) {
    // The head takes a step's last rows, so only a lone sequence's earlier rows can be in the same step.
    if (runs_.size() > 1) store_all_but_last_rows(runs_);
    const int kv_rows = runs_[0].size - 1;
    task = {.work = Work::kMtpLogits, .rows = kv_rows + static_cast<int>(runs_.size()), .kv_rows = kv_rows};
  }
  task->head_halvings = head_halvings;
  queue_mtp(*task, runs_);
  const bool has_sequel = begin_sequel(Work::kMtpLogits, sequel);
  // The host has nothing else to do while the device drafts, and the next `decode` will have this token.
  if (lookahead_ && inputs.size() == 1) read_ngrams_early(inputs[0].sequence);
  await_step(has_sequel);
}

void ModelRunner::read_ngrams_early(int sequence) try {
  staging_.read_ngrams_early({sequence, tokens(sequence), 1});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the step reads the rows again, and reports it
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
  catch_up(sequence);
  own.copy_state(*checkpoint, {0, pipeline_.slot_bytes()});
  own.seal(*checkpoint, own.length());
  return checkpoint;
}

bool ModelRunner::restore(int sequence, const Checkpoint* checkpoint) {
  sequences_[sequence].clear();
  drop_lookahead();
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
