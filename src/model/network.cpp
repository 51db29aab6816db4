#include "model/network.h"

#include <algorithm>
#include <utility>

namespace varve::model {

Footprint footprint(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format) {
  Arena arena;
  const std::int64_t pages = State(geometry, capacity, format, arena).page_bytes() * capacity.pages();
  const std::int64_t state = arena.bytes();
  const Activations activations(geometry, capacity, arena);
  return {.pages = pages, .slots = state - pages, .activations = arena.bytes() - state};
}

Network::Network(const gguf::ModelFile& file, Geometry geometry, const Capacity& capacity,
                 ops::Backend& backend, ThreadPool& threads, FunctionRef<void(std::int64_t)> progress)
    : geometry_(std::move(geometry)),
      capacity_(capacity),
      backend_(backend),
      threads_(threads),
      weights_(file, geometry_, capacity.hc_q8),
      input_writer_(geometry_, weights_.tensors()),
      memory_(backend.allocate(
          footprint(geometry_, capacity, capacity.kv_format.value_or(backend.kv_format())).total())),
      arena_(memory_.get()),
      state_(geometry_, capacity, capacity.kv_format.value_or(backend.kv_format()), arena_),
      activations_(geometry_, capacity, arena_),
      input_staging_(backend.allocate_staging(Inputs(geometry_, capacity.rows(), nullptr).bytes)),
      logit_staging_(backend.allocate_staging(sizeof(float) * capacity.logit_rows() * geometry_.vocabulary)),
      clock_(backend) {
  weights_.load(backend, threads, progress);
}

Forward Network::forward(const ops::Step& step) {
  return {backend_, geometry_, weights_.tensors(), state_, activations_, step, clock_};
}

std::span<float> Network::staged_logits(int rows) const {
  return {reinterpret_cast<float*>(logit_staging_.get()),
          static_cast<std::size_t>(rows) * geometry_.vocabulary};
}

void Network::download_logits(int rows) {
  backend_.download(logit_staging_.get(), activations_.logits, staged_logits(rows).size_bytes());
}

void Network::read(const Run& run, int logits_from, LogitSink sink) {
  constexpr int kTaskRows = 16;
  const Inputs inputs(geometry_, run.size, input_staging_.get());
  threads_.for_each((run.size + kTaskRows - 1) / kTaskRows, [&](std::int64_t task, int /*thread*/) {
    const int begin = static_cast<int>(task) * kTaskRows;
    const int end = std::min(begin + kTaskRows, run.size);
    for (int row = begin; row < end; ++row) input_writer_.request(run, row);
    for (int row = begin; row < end; ++row) input_writer_.write(run, row, inputs, row);
  });
  backend_.upload(activations_.inputs, input_staging_.get(), inputs.bytes);
  backend_.finish();  // Frees the staging buffer for the next chunk.

  Forward pass = forward({.kind = ops::RowKind::kPrompt, .size = run.size, .first = inputs.rows[0]});
  pass.run_layers();

  const int first_wanted = std::max(logits_from - run.first_position(), 0);
  if (first_wanted >= run.size) return;
  pass.read_for_head(first_wanted);
  for (int first = first_wanted; first < run.size; first += capacity_.logit_rows()) {
    const int rows = std::min(capacity_.logit_rows(), run.size - first);
    pass.run_head(first, rows);
    download_logits(rows);
    backend_.finish();
    for (int row = 0; row < rows; ++row) {
      sink(run.first_position() + first + row, staged_logits(row + 1).last(geometry_.vocabulary));
    }
  }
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
  backend_.replay(2 * size + (clock_.running() ? 1 : 0), [&] {
    backend_.upload(activations_.inputs, input_staging_.get(), inputs.bytes);
    Forward pass = forward({.kind = ops::RowKind::kGenerated, .size = size});
    pass.run_layers();
    pass.read_for_head(0);
    pass.run_head(0, size);
    download_logits(size);
  });
  backend_.finish();
  return staged_logits(size);
}

}  // namespace varve::model
