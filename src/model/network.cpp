#include "model/network.h"

#include <algorithm>
#include <bit>

namespace varve::model {
namespace {

/// All that tells the graphs of decode steps apart. Sequences and positions reach the ops through an upload.
struct GraphKey {
  std::int32_t rows;
  Network::Work work;
  std::uint8_t head_halvings;
  std::uint8_t experts_variant;
  bool is_clocked;
};

ops::TokenLogit* take_top_logits(const Capacity& capacity, Arena& arena) {
  return arena.take<ops::TokenLogit>(std::int64_t{capacity.decode_rows()} * ops::TopLogits::kCount);
}

}  // namespace

MemoryFootprint footprint(const ModelConfig& config, const Capacity& capacity, ops::KvFormat format) {
  Arena arena;
  const State state(config, capacity, format, arena, nullptr, nullptr);
  const Activations activations(config, capacity.decode_rows(), capacity.decode_rows(), arena);
  take_top_logits(capacity, arena);
  const std::int64_t logit_rows =
      std::max(std::min(capacity.chunk, kPrefillLogitRows), capacity.decode_rows());
  return {.page = state.page_bytes(),
          .slot = state.slot_stride(),
          .saved = state.slot_bytes(),
          .fixed = arena.bytes(),
          .inputs = std::max(Inputs(config, capacity.rows(), nullptr).bytes,
                             Inputs(config, capacity.rows(), nullptr, !config.is_last()).bytes),
          .logits =
              quant::bytes_of(quant::Type::F32, logit_rows * config.vocabulary) + top_logits_bytes(capacity)};
}

void upload_mtp_embeddings(ops::Backend& backend, const ModelConfig& config, int size,
                           const std::byte* inputs, const Activations& activations) {
  const std::int64_t bytes = quant::bytes_of(quant::Type::F32, std::int64_t{size} * config.hidden_size);
  backend.upload(activations.block_output, inputs + Inputs(config, size, nullptr).one_stream_bytes - bytes,
                 bytes);
}

Network::Network(const gguf::ModelFile& file, const ModelConfig& config, const Capacity& capacity,
                 ops::Backend& backend, ThreadPool& threads, const ExternalBuffers& buffers,
                 FunctionRef<void(std::int64_t)> progress)
    : config_(config),
      backend_(backend),
      experts_(buffers.experts),
      mtp_experts_(buffers.mtp_experts),
      dense_(buffers.dense),
      weights_(file, config, capacity.hc_q8),
      memory_(backend.allocate(footprint(config, capacity, capacity.kv_format.value()).fixed)),
      arena_(memory_.get()),
      state_(config, capacity, capacity.kv_format.value(), arena_, buffers.pages, buffers.slots),
      decode_(config, capacity.decode_rows(), capacity.decode_rows(), arena_),
      top_logits_(take_top_logits(capacity, arena_)),
      clock_(backend) {
  const auto is_offloaded = [&](const ops::Matrix& matrix) {
    return dense_ != nullptr && dense_->holds(matrix);
  };
  weights_.load(backend, threads, experts_ == nullptr, is_offloaded, progress);
}

Forward Network::forward(const Activations& activations, const ops::Step& step) {
  return {backend_, config_, weights_.tensors(), state_, activations, step, clock_, experts_, dense_};
}

void Network::decode(const Task& task, const std::byte* inputs, std::byte* output) {
  const Work work = task.work;
  const int rows = task.rows;
  const int vocabulary = draft_vocabulary(config_.vocabulary, task.head_halvings);
  const auto queue = [&] {
    const Inputs layout(config_, rows, nullptr);
    backend_.upload(decode_.inputs, inputs, work == Work::kModel ? layout.bytes : layout.one_stream_bytes);
    Forward step = forward(decode_, {.kind = ops::RowKind::kDecode, .size = rows});
    if (work == Work::kModel) {
      for (int layer = 0; layer < std::ssize(config_.layers); ++layer) step.run_layer(layer);
      if (!config_.is_last()) return step.download_stage_output(output);
      step.prepare_head_input(0);
      if (config_.mtp) step.save_hidden_states(0);
      step.run_head(0, rows);
    } else {
      upload_mtp_embeddings(backend_, config_, rows, inputs, decode_);
      step.run_mtp_attention(rows);
      if (work == Work::kMtpKv) return;
      step.run_mtp_head(mtp_experts_, vocabulary);
    }
    backend_.run({.kind = ops::RowKind::kDecode, .size = rows},
                 ops::TopLogits{vocabulary, decode_.logits, top_logits_});
    backend_.download(output, top_logits_, sizeof(ops::TokenLogit) * ops::TopLogits::kCount * rows);
  };
  backend_.lend_scratch({});
  if (dense_ != nullptr && work == Work::kModel) return queue();
  const ExpertSource* experts = work == Work::kModel       ? experts_
                                : work == Work::kMtpLogits ? mtp_experts_
                                                           : nullptr;
  const GraphKey key{rows, work, static_cast<std::uint8_t>(task.head_halvings),
                     experts != nullptr ? experts->graph_variant(rows) : std::uint8_t{0}, clock_.running()};
  backend_.replay(std::bit_cast<std::uint64_t>(key), queue);
}

void Network::commit(int sequence, int drafts) {
  const ops::CommitDrafts op = state_.commit(sequence);
  if (drafts > 0 && op.heads > 0) backend_.run({.kind = ops::RowKind::kDecode, .size = drafts}, op);
}

}  // namespace varve::model
