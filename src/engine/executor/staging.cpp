#include "engine/executor/staging.h"

#include <algorithm>
#include <utility>

namespace varve::engine {
namespace {

constexpr int kRowsPerTask = 16;

}  // namespace

Staging::Staging(const gguf::ModelFile& file, const model::ModelConfig& config, const Pipeline& pipeline)
    : config_(config),
      first_stage_(pipeline.first()),
      tables_(file, config),
      writer_(config, tables_.tensors()),
      inputs_(pipeline.backend().allocate_staging(pipeline[0].layout().footprint.inputs)),
      logits_(pipeline.backend().allocate_staging(pipeline[0].layout().footprint.logits)),
      top_logits_(logits_.get() + pipeline[0].layout().footprint.logits -
                  model::top_logits_bytes(pipeline[0].layout().capacity)) {}

ThreadPool& Staging::idle_threads() {
  first_stage_.await_cpu();
  return first_stage_.threads();
}

/// `work` gets each row of the runs, with its index in its run and in the step.
void Staging::for_each_row(std::span<const model::Run> runs, int rows_per_task,
                           FunctionRef<void(const model::Run&, int, int)> work) {
  int rows = 0;
  for (const model::Run& run : runs) rows += run.size;
  idle_threads().try_each(ceil_div(rows, rows_per_task), [&](std::int64_t task) {
    const int begin = static_cast<int>(task) * rows_per_task;
    for (int row = begin; row < std::min(begin + rows_per_task, rows); ++row) {
      const model::Run* run = runs.data();
      int index = row;
      for (; index >= run->size; ++run) index -= run->size;
      work(*run, index, row);
    }
  });
}

void Staging::write_decode(std::span<const model::Run> runs, int rows) {
  const model::Inputs inputs(config_, rows, inputs_.get());
  // A few rows take less time than waking the other threads would.
  for_each_row(runs, ops::kMaxDecodeRun,
               [&](const model::Run& run, int index, int row) { writer_.write(run, index, inputs, row); });
}

Stage::Input Staging::decode_inputs(int rows) const {
  return {inputs_.get(), static_cast<std::size_t>(model::Inputs(config_, rows, nullptr).bytes)};
}

void Staging::write_decode_ngrams(std::span<const model::Run> runs, int rows) {
  if (!config_.ngrams.present()) return;
  const model::Inputs inputs(config_, rows, inputs_.get());
  const std::vector<EarlyNgrams> early = std::exchange(early_ngrams_, {});
  std::vector<std::pair<model::NgramRows, float*>> unread;
  float* out = inputs.ngram_rows;
  for (const model::Run& run : runs) {
    for (int index = 0; index < run.size; ++index, out += config_.ngrams.width()) {
      const model::NgramRows wanted = writer_.ngram_rows(run, index);
      if (const auto found = std::ranges::find(early, wanted, &EarlyNgrams::rows); found != early.end()) {
        std::ranges::copy(found->values, out);
      } else {
        unread.emplace_back(wanted, out);
      }
    }
  }
  // A row makes dozens of calls to the system, so each is a task of its own.
  idle_threads().try_each(std::ssize(unread), [&](std::int64_t task) {
    writer_.request(unread[task].first);
    writer_.read(unread[task].first, unread[task].second);
  });
}

void Staging::read_ngrams_early(const model::Run& run) {
  if (!config_.ngrams.present() || early_ngrams_.size() == ops::kMaxDecodeRun) return;
  EarlyNgrams early{writer_.ngram_rows(run, run.size - 1), std::vector<float>(config_.ngrams.width())};
  writer_.request(early.rows);
  writer_.read(early.rows, early.values.data());
  early_ngrams_.push_back(std::move(early));
}

Stage::Input Staging::write_chunk(const model::Run& chunk) {
  const model::Inputs inputs(config_, chunk.size, inputs_.get());
  for_each_row({&chunk, 1}, kRowsPerTask, [&](const model::Run& run, int index, int row) {
    writer_.write_one_stream(run, index, inputs, row);
  });
  return {inputs_.get(), static_cast<std::size_t>(inputs.one_stream_bytes)};
}

Stage::Input Staging::write_ngrams(const model::Run& chunk) {
  const model::Inputs inputs(config_, chunk.size, inputs_.get());
  for_each_row({&chunk, 1}, kRowsPerTask, [&](const model::Run& run, int index, int row) {
    writer_.read(writer_.ngram_rows(run, index),
                 inputs.ngram_rows + std::int64_t{row} * config_.ngrams.width());
  });
  return Stage::Input(inputs_.get(), inputs.bytes).subspan(inputs.common_bytes);
}

Stage::Input Staging::write_mtp(std::span<const model::Run> runs, int rows) {
  const model::Inputs inputs(config_, rows, inputs_.get());
  for_each_row(runs, kRowsPerTask, [&](const model::Run& run, int index, int row) {
    writer_.write_mtp(run, index, inputs, row);
  });
  return {inputs_.get(), static_cast<std::size_t>(inputs.one_stream_bytes)};
}

void Staging::prefetch_ngrams(const model::Run& chunk) {
  if (!config_.ngrams.present()) return;
  for_each_row({&chunk, 1}, kRowsPerTask, [&](const model::Run& run, int index, int /*row*/) {
    writer_.request(writer_.ngram_rows(run, index));
  });
}

Stage::Output Staging::between_stages(int rows) const {
  return {inputs_.get(), static_cast<std::size_t>(model::Inputs(config_, rows, nullptr, true).bytes)};
}

std::span<float> Staging::logits(int rows) const {
  return {reinterpret_cast<float*>(logits_.get()), static_cast<std::size_t>(rows) * config_.vocabulary};
}

std::span<ops::TokenLogit> Staging::top_logits(int rows) const {
  return {reinterpret_cast<ops::TokenLogit*>(top_logits_),
          static_cast<std::size_t>(rows) * ops::TopLogits::kCount};
}

}  // namespace varve::engine
