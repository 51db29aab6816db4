#include "model/network.h"

#include <algorithm>
#include <utility>

namespace varve::model {
namespace {

std::int64_t input_bytes(const Geometry& geometry, const Capacity& capacity) {
  return Inputs(geometry, capacity.rows(), nullptr).bytes;
}

std::int64_t logit_bytes(const Geometry& geometry, const Capacity& capacity) {
  const std::int64_t rows = std::max(std::min(capacity.chunk, kPromptLogitRows), capacity.generated_rows());
  return quant::bytes_of(quant::Type::F32, rows * geometry.vocabulary);
}

void for_each_row(ThreadPool& threads, int rows, FunctionRef<void(int)> work) {
  constexpr int kTaskRows = 16;
  threads.try_each(ceil_div(rows, kTaskRows), [&](std::int64_t task) {
    const int begin = static_cast<int>(task) * kTaskRows;
    for (int row = begin; row < std::min(begin + kTaskRows, rows); ++row) work(row);
  });
}

}  // namespace

Footprint footprint(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format) {
  Arena arena;
  const State state(geometry, capacity, format, arena, nullptr, nullptr);
  const Activations activations(geometry, capacity.generated_rows(), capacity.generated_rows(), arena);
  return {.page = state.page_bytes(),
          .slot = state.slot_stride(),
          .saved = state.slot_bytes(),
          .fixed = arena.bytes(),
          .staging = input_bytes(geometry, capacity) + logit_bytes(geometry, capacity)};
}

Network::Network(const gguf::ModelFile& file, Geometry geometry, const Capacity& capacity,
                 ops::Backend& backend, ThreadPool& threads, const Lodging& lodging,
                 FunctionRef<void(std::int64_t)> progress)
    : geometry_(std::move(geometry)),
      capacity_(capacity),
      backend_(backend),
      threads_(threads),
      experts_(lodging.experts),
      weights_(file, geometry_, capacity.hc_q8),
      input_writer_(geometry_, weights_.tensors()),
      memory_(backend.allocate(
          footprint(geometry_, capacity, capacity.kv_format.value_or(backend.kv_format())).fixed)),
      arena_(memory_.get()),
      state_(geometry_, capacity, capacity.kv_format.value_or(backend.kv_format()), arena_, lodging.pages,
             lodging.slots),
      generated_(geometry_, capacity.generated_rows(), capacity.generated_rows(), arena_),
      input_staging_(backend.allocate_staging(input_bytes(geometry_, capacity))),
      logit_staging_(backend.allocate_staging(logit_bytes(geometry_, capacity))),
      clock_(backend) {
  weights_.load(backend, threads, experts_ == nullptr, progress);
}

Forward Network::forward(const Activations& activations, const ops::Step& step) {
  return {backend_, geometry_, weights_.tensors(), state_, activations, step, clock_, experts_};
}

std::span<float> Network::staged_logits(int rows) const {
  return {reinterpret_cast<float*>(logit_staging_.get()),
          static_cast<std::size_t>(rows) * geometry_.vocabulary};
}

Forward Network::begin_chunk(const Run& chunk, const Activations& activations) {
  const Inputs inputs(geometry_, chunk.size, input_staging_.get());
  for_each_row(threads_, chunk.size, [&](int row) { input_writer_.write(chunk, row, inputs, row); });
  backend_.upload(activations.inputs, input_staging_.get(), inputs.bytes);
  backend_.finish();  // Frees the staging buffer for the next chunk.
  return forward(activations, {.kind = ops::RowKind::kPrompt, .size = chunk.size, .first = inputs.rows[0]});
}

void Network::give_logits(Forward& pass, const Run& chunk, const Activations& activations, int first_wanted,
                          LogitSink sink) {
  for (int first = first_wanted; first < chunk.size; first += kPromptLogitRows) {
    const int rows = std::min(kPromptLogitRows, chunk.size - first);
    pass.run_head(first, rows);
    backend_.download(logit_staging_.get(), activations.logits, staged_logits(rows).size_bytes());
    backend_.finish();
    for (int row = 0; row < rows; ++row) {
      sink(chunk.first_position() + first + row, staged_logits(row + 1).last(geometry_.vocabulary));
    }
  }
}

/// The chunk's first token completes the position before it, and its last position waits for the next token.
void Network::read_draft(Forward& pass, const Run& chunk, const Activations& activations,
                         std::span<std::byte> scratch) {
  if (const int begin = chunk.first_position(); begin > 0) {
    const Run waiting{chunk.sequence, chunk.tokens.subspan(1, begin), 1, 0, chunk.images};
    backend_.finish();
    fill_drafts({&waiting, 1});
    backend_.lend_scratch(scratch);
  }
  pass.keep_hidden(chunk.size - 1);
  if (chunk.size == 1) return;
  const Run cells{chunk.sequence, chunk.tokens.subspan(1), chunk.size - 1, 0, chunk.images};
  const Inputs inputs(geometry_, chunk.size, input_staging_.get());
  for_each_row(threads_, cells.size, [&](int row) { input_writer_.write_draft(cells, row, inputs, row); });
  backend_.upload(activations.inputs, inputs.rows, sizeof(ops::Row));
  backend_.upload(activations.block_output, inputs.residual, sizeof(float) * cells.size * geometry_.width);
  pass.begin_draft(cells.size);
  backend_.finish();
}

void Network::read(std::span<const Run> chunks, const Workspace& workspace, int logits_from, LogitSink sink,
                   FunctionRef<void(PassPoint)> between) {
  const int count = static_cast<int>(chunks.size());
  const int layers = static_cast<int>(geometry_.layers.size());
  const auto reach = [&](PassPoint point) {
    between(point);
    backend_.lend_scratch(workspace.scratch);
  };
  std::vector<Forward> passes;
  for (int i = 0; i < count; ++i) {
    for_each_row(threads_, chunks[i].size, [&](int row) { input_writer_.request(chunks[i], row); });
    passes.push_back(begin_chunk(chunks[i], workspace.chunks[i]));
    reach({i, PassPoint::kInputs});
  }
  for (int layer = 0; layer < layers; ++layer) {
    for (int i = 0; i < count; ++i) {
      passes[i].run_layer(layer);
      reach({i, layer});
    }
  }
  for (int i = 0; i < count; ++i) {
    const int first_wanted = std::max(logits_from - chunks[i].first_position(), 0);
    if (geometry_.draft || first_wanted < chunks[i].size)
      passes[i].read_for_head(geometry_.draft ? 0 : first_wanted);
    give_logits(passes[i], chunks[i], workspace.chunks[i], first_wanted, sink);
    if (!geometry_.draft) continue;
    read_draft(passes[i], chunks[i], workspace.chunks[i], workspace.scratch);
    reach({i, layers});
  }
}

/// Returns the number of rows.
int Network::start(Work work, std::span<const Run> runs) {
  const bool is_model = work == Work::kModel;
  int size = 0;
  for (const Run& run : runs) size += run.size;
  const Inputs inputs(geometry_, size, input_staging_.get());
  const auto write_row = [&](std::int64_t row) {
    const Run* run = runs.data();
    auto index = static_cast<int>(row);
    for (; index >= run->size; ++run) index -= run->size;
    if (!is_model) return input_writer_.write_draft(*run, index, inputs, row);
    input_writer_.request(*run, index);
    input_writer_.write(*run, index, inputs, row);
  };
  // A row of the model makes dozens of reads of the file.
  if (is_model && size > 1) {
    threads_.try_each(size, write_row);
  } else {
    for (int row = 0; row < size; ++row) write_row(row);
  }

  // Sequences and positions reach the ops through the upload, so they do not tell recordings apart.
  backend_.lend_scratch({});
  backend_.replay(8 * size + 2 * static_cast<int>(work) + (clock_.running() ? 1 : 0), [&] {
    backend_.upload(generated_.inputs, input_staging_.get(), inputs.bytes);
    Forward pass = forward(generated_, {.kind = ops::RowKind::kGenerated, .size = size});
    if (is_model) {
      for (int layer = 0; layer < std::ssize(geometry_.layers); ++layer) pass.run_layer(layer);
      pass.read_for_head(0);
      if (geometry_.draft) pass.keep_hidden(0);
      pass.run_head(0, size);
    } else {
      backend_.upload(generated_.block_output, inputs.residual, sizeof(float) * size * geometry_.width);
      pass.begin_draft(size);
      if (work == Work::kDraftCells) return;
      pass.end_draft();
    }
    backend_.download(logit_staging_.get(), generated_.logits, staged_logits(size).size_bytes());
  });
  return size;
}

std::span<float> Network::generate(std::span<const Run> runs) {
  return staged_logits(start(Work::kModel, runs));
}

void Network::commit(int sequence, int drafts) {
  const ops::CommitDrafts op = state_.commit(sequence);
  if (drafts > 0 && op.heads > 0) backend_.run({.kind = ops::RowKind::kGenerated, .size = drafts}, op);
}

void Network::fill_drafts(std::span<const Run> runs) {
  start(Work::kDraftCells, runs);
  backend_.finish();
}

std::span<float> Network::draft(std::span<const Run> runs) {
  const int rows = start(Work::kDraftLogits, runs);
  backend_.finish();
  return staged_logits(rows);
}

}  // namespace varve::model
