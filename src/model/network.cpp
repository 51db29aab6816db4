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
  const State state(geometry, capacity, format, arena, nullptr);
  const Activations activations(geometry, capacity.generated_rows(), capacity.generated_rows(), arena);
  return {.page = state.page_bytes(),
          .slot = state.slot_bytes(),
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
      state_(geometry_, capacity, capacity.kv_format.value_or(backend.kv_format()), arena_, lodging.pages),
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

void Network::give_logits(Forward& pass, const Run& chunk, const Activations& activations, int logits_from,
                          LogitSink sink) {
  const int first_wanted = std::max(logits_from - chunk.first_position(), 0);
  if (first_wanted >= chunk.size) return;
  pass.read_for_head(first_wanted);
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

void Network::read(const Run& run, const Workspace& workspace, int logits_from, LogitSink sink,
                   FunctionRef<void(int)> after_layer) {
  backend_.lend_scratch(workspace.scratch);
  for_each_row(threads_, run.size, [&](int row) { input_writer_.request(run, row); });
  std::vector<Run> chunks;
  std::vector<Forward> passes;
  for (int begin = run.first_position(); begin < std::ssize(run.tokens); begin += chunks.back().size) {
    const int end = std::min(capacity_.chunk_end(begin), static_cast<int>(run.tokens.size()));
    chunks.push_back({run.sequence, run.tokens.first(end), end - begin});
    passes.push_back(begin_chunk(chunks.back(), workspace.chunks[passes.size()]));
  }
  for (int layer = 0; layer < std::ssize(geometry_.layers); ++layer) {
    for (Forward& pass : passes) pass.run_layer(layer);
    after_layer(layer);
  }
  for (std::size_t i = 0; i < chunks.size(); ++i)
    give_logits(passes[i], chunks[i], workspace.chunks[i], logits_from, sink);
}

std::span<float> Network::generate(std::span<const Run> runs) {
  int size = 0;
  for (const Run& run : runs) {
    for (int index = 0; index < run.size; ++index) input_writer_.request(run, index);
    size += run.size;
  }
  const Inputs inputs(geometry_, size, input_staging_.get());
  int row = 0;
  for (const Run& run : runs) {
    for (int index = 0; index < run.size; ++index) input_writer_.write(run, index, inputs, row++);
  }

  // Sequences and positions reach the ops through the upload, so only the size and the clock tell recordings
  // apart.
  backend_.lend_scratch({});
  backend_.replay(2 * size + (clock_.running() ? 1 : 0), [&] {
    backend_.upload(generated_.inputs, input_staging_.get(), inputs.bytes);
    Forward pass = forward(generated_, {.kind = ops::RowKind::kGenerated, .size = size});
    for (int layer = 0; layer < std::ssize(geometry_.layers); ++layer) pass.run_layer(layer);
    pass.read_for_head(0);
    pass.run_head(0, size);
    backend_.download(logit_staging_.get(), generated_.logits, staged_logits(size).size_bytes());
  });
  return staged_logits(size);
}

}  // namespace varve::model
