#include "model/network.h"

#include <algorithm>

namespace varve::model {

Footprint footprint(const Geometry& geometry, const Capacity& capacity, ops::KvFormat format) {
  Arena arena;
  const State state(geometry, capacity, format, arena, nullptr, nullptr);
  const Activations activations(geometry, capacity.generated_rows(), capacity.generated_rows(), arena);
  const std::int64_t logit_rows =
      std::max(std::min(capacity.chunk, kPromptLogitRows), capacity.generated_rows());
  return {.page = state.page_bytes(),
          .slot = state.slot_stride(),
          .saved = state.slot_bytes(),
          .fixed = arena.bytes(),
          .inputs = std::max(Inputs(geometry, capacity.rows(), nullptr).bytes,
                             Inputs(geometry, capacity.rows(), nullptr, !geometry.is_last()).bytes),
          .logits = quant::bytes_of(quant::Type::F32, logit_rows * geometry.vocabulary)};
}

void upload_draft_embeddings(ops::Backend& backend, const Geometry& geometry, int size,
                             const std::byte* inputs, const Activations& activations) {
  const std::int64_t bytes = quant::bytes_of(quant::Type::F32, std::int64_t{size} * geometry.width);
  backend.upload(activations.block_output, inputs + Inputs(geometry, size, nullptr).draft_bytes - bytes,
                 bytes);
}

Network::Network(const gguf::ModelFile& file, const Geometry& geometry, const Capacity& capacity,
                 ops::Backend& backend, ThreadPool& threads, const Lodging& lodging,
                 FunctionRef<void(std::int64_t)> progress)
    : geometry_(geometry),
      backend_(backend),
      experts_(lodging.experts),
      weights_(file, geometry, capacity.hc_q8),
      memory_(backend.allocate(footprint(geometry, capacity, capacity.kv_format.value()).fixed)),
      arena_(memory_.get()),
      state_(geometry, capacity, capacity.kv_format.value(), arena_, lodging.pages, lodging.slots),
      generated_(geometry, capacity.generated_rows(), capacity.generated_rows(), arena_),
      clock_(backend) {
  weights_.load(backend, threads, experts_ == nullptr, progress);
}

Forward Network::forward(const Activations& activations, const ops::Step& step) {
  return {backend_, geometry_, weights_.tensors(), state_, activations, step, clock_, experts_};
}

void Network::generate(Work work, int rows, const std::byte* inputs, std::byte* output) {
  // Sequences and positions reach the ops through the upload, so they do not tell recordings apart.
  backend_.lend_scratch({});
  backend_.replay(8 * rows + 2 * static_cast<int>(work) + (clock_.running() ? 1 : 0), [&] {
    const Inputs layout(geometry_, rows, nullptr);
    backend_.upload(generated_.inputs, inputs, work == Work::kModel ? layout.bytes : layout.draft_bytes);
    Forward pass = forward(generated_, {.kind = ops::RowKind::kGenerated, .size = rows});
    if (work == Work::kModel) {
      for (int layer = 0; layer < std::ssize(geometry_.layers); ++layer) pass.run_layer(layer);
      if (!geometry_.is_last()) return pass.hand_on(output);
      pass.read_for_head(0);
      if (geometry_.draft) pass.keep_hidden(0);
      pass.run_head(0, rows);
    } else {
      upload_draft_embeddings(backend_, geometry_, rows, inputs, generated_);
      pass.begin_draft(rows);
      if (work == Work::kDraftCells) return;
      pass.end_draft();
    }
    backend_.download(output, generated_.logits, sizeof(float) * rows * geometry_.vocabulary);
  });
}

void Network::commit(int sequence, int drafts) {
  const ops::CommitDrafts op = state_.commit(sequence);
  if (drafts > 0 && op.heads > 0) backend_.run({.kind = ops::RowKind::kGenerated, .size = drafts}, op);
}

}  // namespace varve::model
