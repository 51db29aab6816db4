#include "engine/executor/lookahead.h"

#include <algorithm>
#include <utility>

#include "ops/pinning.h"

namespace varve::engine {
namespace {

/// By arithmetic, a step that is begun in vain costs as much as two others gain, and such steps come in runs.
constexpr int kStepsToRest = 4;

ops::EmbedTokens copy_table(const model::Table& table, std::uint8_t* copy, ThreadPool& threads) {
  constexpr std::int64_t kTaskRows = 2048;
  const ops::Matrix matrix{copy, table.type, static_cast<int>(table.rows), table.width};
  threads.try_each(ceil_div(table.rows, kTaskRows), [&](std::int64_t task) {
    const std::int64_t first = task * kTaskRows;
    table.file->read(table.slice(first, std::min(kTaskRows, table.rows - first)).bytes(),
                     copy + first * matrix.row_bytes());
  });
  return {matrix, table.scale};
}

}  // namespace

std::unique_ptr<Lookahead> Lookahead::make(const gguf::ModelFile& file, LocalStage& stage,
                                           const Staging& staging) {
  const StageLayout& layout = stage.layout();
  const model::Weights weights(file, layout.config);
  const ops::Buffer headroom = ops::try_staging(stage.backend(), ops::kPinHeadroom);
  if (!headroom) return nullptr;
  ops::Buffer memory = ops::try_staging(
      stage.backend(),
      model::LookaheadMemory(layout.config, layout.capacity, weights.embedding_bytes(), nullptr).bytes);
  if (!memory) return nullptr;
  return std::unique_ptr<Lookahead>(new Lookahead(weights, stage, std::move(memory), staging));
}

Lookahead::Lookahead(const model::Weights& weights, LocalStage& stage, ops::Buffer memory,
                     const Staging& staging)
    : stage_(stage),
      writer_(staging.writer()),
      buffer_(std::move(memory)),
      memory_(stage.layout().config, stage.layout().capacity, weights.embedding_bytes(), buffer_.get()),
      draw_{.top = staging.top_logits(1).data(),
            .rules = memory_.rules,
            .counts = memory_.counts,
            .pitch = ops::DrawTokens::pitch_for(stage.layout().config.vocabulary),
            .reported = memory_.reported},
      embed_(copy_table(weights.tensors().embedding, memory_.embeddings, stage.threads())),
      embed_for_mtp_(embed_) {
  if (const model::Table& own = weights.tensors().mtp.embedding; own.rows > 0)
    embed_for_mtp_ = copy_table(own, memory_.embeddings + embed_.table.bytes(), stage.threads());
}

std::span<std::uint8_t> Lookahead::counts(int sequence) const {
  return {memory_.counts + std::int64_t{sequence} * draw_.pitch, static_cast<std::size_t>(draw_.pitch)};
}

bool Lookahead::should_begin_step() {
  if (steps_to_rest_ == 0) return stage_.network().early_layers() > 0;
  --steps_to_rest_;
  return false;
}

void Lookahead::begin(const Task& task, std::span<const NextRun> runs, std::span<const ops::DrawRule> rules) {
  const model::Inputs inputs(stage_.layout().config, task.rows, memory_.positions);
  for (int row = 0; const auto& [first, images] : runs) {
    for (int index = 0; index < first.run; ++index)
      writer_.write_position(first, images, index, inputs, row++);
    first_rows_.push_back(first);
  }
  std::ranges::copy(rules, memory_.rules);
  task_ = task;
  ++begun_;
  stage_.network().look_ahead(
      task, {memory_.positions, draw_, task.work == model::Network::Work::kModel ? embed_ : embed_for_mtp_});
  stage_.backend().flush();
}

/// A run was begun with the tokens that the GPU drew for it, as far as it accepted their drafts.
bool Lookahead::has_begun(std::span<const model::Run> runs) const {
  const ops::DrawnToken* drawn = draw_.reported;
  if (runs.size() != first_rows_.size()) return false;
  for (std::size_t index = 0; index < runs.size(); drawn += first_rows_[index++].run) {
    const model::Run& run = runs[index];
    const ops::Row& first = first_rows_[index];
    const ops::DrawnToken* last =
        std::ranges::find_if_not(drawn, drawn + first.run, &ops::DrawnToken::accepts_next);
    if (run.sequence != first.sequence || run.first_position() != first.position ||
        !std::ranges::equal(run.tokens.last(run.size), std::span(drawn, last + 1), {}, {},
                            &ops::DrawnToken::token))
      return false;
  }
  return true;
}

std::optional<Lookahead::Task> Lookahead::adopt(model::Network::Work work, std::span<const model::Run> runs) {
  if (work != task_.work || !has_begun(runs)) return std::nullopt;
  first_rows_.clear();
  ++adopted_;
  task_.is_begun = true;
  return task_;
}

std::vector<int> Lookahead::drop() {
  std::vector<int> sequences;
  for (const ops::Row& first : std::exchange(first_rows_, {})) {
    if (task_.work == model::Network::Work::kModel) sequences.push_back(first.sequence);
  }
  if (!sequences.empty()) steps_to_rest_ = kStepsToRest;
  return sequences;
}

}  // namespace varve::engine
