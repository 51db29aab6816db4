#include "engine/executor/prefill_batch.h"

#include <algorithm>
#include <utility>

namespace varve::engine {

std::vector<int> PrefillBatch::plan(ModelRunner& runner, int sequence, int end,
                                    std::span<const int> checkpoints) {
  runner.reserve(sequence, end);
  return plan_chunks(runner.pipeline(), runner.usage_during_prefill(sequence), runner.length(sequence), end,
                     checkpoints);
}

PrefillBatch::PrefillBatch(ModelRunner& runner, int sequence, std::span<const Token> prompt,
                           std::vector<int> ends, const PrefillOptions& options)
    : runner_(runner),
      pipeline_(runner.pipeline()),
      sequence_(sequence),
      prompt_(prompt),
      begin_(runner.length(sequence)),
      ends_(std::move(ends)),
      logits_from_(options.logits_from),
      usage_(runner.usage_during_prefill(sequence)),
      micro_batch_chunks_(plan_micro_batch_chunks(pipeline_, usage_, ends_)),
      checkpoints_(ends_.size()) {
  // Should memory run out, the later a checkpoint is, the more it is worth.
  for (auto chunk = std::ssize(ends_) - 1; chunk >= 0 && options.saves_checkpoints; --chunk) {
    if (std::ranges::binary_search(options.checkpoints, ends_[chunk]))
      checkpoints_[chunk] = runner.pages().allocate_checkpoint();
  }
  if (runner.capacity().chunk == 1) {
    tasks_.resize(1);
    return;
  }

  PrefillShape shape{begin_, ends_, micro_batch_chunks_, {}, logits_from_, runner.config().mtp.has_value()};
  for (const auto& stage : pipeline_.stages())
    shape.stage_layers.push_back(static_cast<int>(stage->layout().config.layers.size()));
  tasks_ = plan_tasks(shape);
  runner.catch_up(sequence);
  std::vector<Token>& tokens = runner.sequence(sequence).tokens;
  tokens.insert(tokens.end(), prompt.begin() + begin_, prompt.begin() + ends_.back());
  runner.pages().limit_to(usage_.pages);
}

PrefillBatch::~PrefillBatch() {
  runner_.pages().limit_to(runner_.pages().device_pages());
  if (is_done()) return;
  try {
    for (const auto& stage : pipeline_.stages()) stage->end_prefill(false);
    pipeline_.finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next use of the device reports it
  }
  // Some layers have seen more tokens than others.
  runner_.sequence(sequence_).clear();
}

int PrefillBatch::progress() const {
  return begin_ + static_cast<int>((ends_.back() - begin_) * next_task_ / tasks_.size());
}

std::vector<CheckpointRef> PrefillBatch::checkpoints() const {
  std::vector<CheckpointRef> made(checkpoints_.begin(), checkpoints_.end());
  std::erase(made, nullptr);
  return made;
}

model::Run PrefillBatch::run_of(int chunk) const {
  return {sequence_, prompt_.first(ends_[chunk]), ends_[chunk] - begin_of(chunk), 0,
          runner_.sequence(sequence_).images};
}

/// Whether the first layers follow a chunk's upload at once. The host then reads the n-gram rows while the
/// device works on those layers, and on the chunk before.
bool PrefillBatch::overlaps_inputs() const {
  return runner_.config().ngrams.present() && runner_.capacity().chunk > 1 && pipeline_.size() == 1 &&
         ends_.size() == 1;
}

PrefillLogits PrefillBatch::advance() {
  // No other step may reuse the staging memory while the inputs are on their way.
  if (overlaps_inputs() && tasks_[next_task_].kind == PrefillTask::Kind::kUpload) {
    for (int layer = 0; layer <= runner_.config().ngrams.layer; ++layer) run(tasks_[next_task_++]);
  }
  const PrefillLogits logits = runner_.capacity().chunk == 1 ? run_as_decode_row() : run(tasks_[next_task_]);
  if (next_task_ + 1 == tasks_.size()) seal();
  ++next_task_;
  return logits;
}

/// With chunks of one token, a prompt gets the bits that decoding it would give.
PrefillLogits PrefillBatch::run_as_decode_row() {
  const SequenceInput input{sequence_, prompt_.subspan(begin_, 1)};
  runner_.decode({&input, 1});
  const PrefillLogits logits{begin_,
                             begin_ >= logits_from_ ? runner_.download_logits(0, 1) : std::span<float>()};
  if (checkpoints_[0]) {
    runner_.catch_up(sequence_);
    runner_.sequence(sequence_).copy_state(*checkpoints_[0], {0, pipeline_.slot_bytes()});
  }
  return logits;
}

PrefillLogits PrefillBatch::run(const PrefillTask& task) {
  Stage& stage = pipeline_[task.stage];
  // A stage knows a chunk by its place in the micro-batch.
  const int slot = task.chunk % micro_batch_chunks_;
  switch (task.kind) {
    case PrefillTask::Kind::kBegin: {
      const std::span<const int> rest = std::span(ends_).subspan(task.chunk);
      const std::size_t count = std::min<std::size_t>(micro_batch_chunks_, rest.size());
      stage.begin_prefill(micro_batch_of(begin_of(task.chunk), rest.first(count), usage_));
      break;
    }
    case PrefillTask::Kind::kUpload:
      upload(task, slot);
      break;
    case PrefillTask::Kind::kLayer:
      run_layer(task, slot);
      break;
    case PrefillTask::Kind::kPrepareHead:
      stage.prepare_head(slot, task.index);
      break;
    case PrefillTask::Kind::kHead: {
      const int position = begin_of(task.chunk) + task.index;
      const int rows = std::min(model::kPrefillLogitRows, ends_[task.chunk] - position);
      const std::span<float> logits = runner_.staging().logits(rows);
      stage.run_head(slot, task.index, rows, std::as_writable_bytes(logits));
      stage.finish();
      return {position, logits};
    }
    case PrefillTask::Kind::kMtp:
      run_mtp(task, slot);
      break;
    case PrefillTask::Kind::kEnd:
      stage.end_prefill(true);
      break;
  }
  return {};
}

void PrefillBatch::upload(const PrefillTask& task, int slot) {
  Staging& staging = runner_.staging();
  Stage& stage = pipeline_[task.stage];
  const model::Run chunk = run_of(task.chunk);
  if (task.stage == 0) {
    stage.upload_chunk(chunk.size, staging.write_chunk(chunk));
    if (overlaps_inputs()) return;
    staging.prefetch_ngrams(chunk);
  } else {
    Stage& before = pipeline_[task.stage - 1];
    before.download_chunk(slot, staging.between_stages(chunk.size));
    before.finish();
    stage.upload_chunk(chunk.size, staging.between_stages(chunk.size));
  }
  stage.finish();
}

void PrefillBatch::run_layer(const PrefillTask& task, int slot) {
  Stage& stage = pipeline_[task.stage];
  if (task.stage == 0 && task.index == runner_.config().ngrams.layer) {
    const model::Run chunk = run_of(task.chunk);
    if (overlaps_inputs()) runner_.staging().prefetch_ngrams(chunk);
    stage.upload_ngrams(slot, chunk.size, runner_.staging().write_ngrams(chunk));
    stage.finish();
  }
  stage.run_layer(slot, task.index);
  copy_state(task.chunk, task.stage, task.index);
}

/// At each position the MTP block takes the next token. So the chunk's first token completes the position
/// before the chunk, and its last position waits for a later token.
void PrefillBatch::run_mtp(const PrefillTask& task, int slot) {
  Stage& stage = pipeline_[task.stage];
  const model::Run chunk = run_of(task.chunk);
  if (const int begin = chunk.first_position(); begin > 0) {
    const model::Run before{sequence_, chunk.tokens.subspan(1, begin), 1, 0, chunk.images};
    runner_.store_mtp({&before, 1});
  }
  const model::Run shifted{sequence_, chunk.tokens.subspan(1), chunk.size - 1, 0, chunk.images};
  stage.prefill_mtp(slot, chunk.size, runner_.staging().write_mtp({&shifted, 1}, chunk.size));
  stage.finish();
  runner_.sequence(sequence_).mtp_length = ends_[task.chunk] - 1;
  copy_state(task.chunk, task.stage, static_cast<int>(stage.layout().config.layers.size()));
}

/// The next chunk overwrites the layer's state, so a checkpoint takes it now.
void PrefillBatch::copy_state(int chunk, int stage, int layer) {
  if (!checkpoints_[chunk]) return;
  for (const model::SlotPiece piece : pipeline_.pieces(stage, layer))
    runner_.sequence(sequence_).copy_state(*checkpoints_[chunk], piece);
}

void PrefillBatch::seal() {
  for (std::size_t chunk = 0; chunk < ends_.size(); ++chunk) {
    if (checkpoints_[chunk]) runner_.sequence(sequence_).seal(*checkpoints_[chunk], ends_[chunk]);
  }
}

void prefill(ModelRunner& runner, int sequence, std::span<const Token> prompt, int logits_from,
             FunctionRef<void(int, std::span<float>)> on_logits) {
  const int end = static_cast<int>(prompt.size());
  const std::size_t vocabulary = runner.config().vocabulary;
  while (runner.length(sequence) < end) {
    PrefillBatch batch(runner, sequence, prompt, PrefillBatch::plan(runner, sequence, end),
                       {.logits_from = logits_from});
    while (!batch.is_done()) {
      for (auto [position, rows] = batch.advance(); !rows.empty(); rows = rows.subspan(vocabulary))
        on_logits(position++, rows.first(vocabulary));
    }
  }
}

}  // namespace varve::engine
