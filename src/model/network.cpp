#include "model/network.h"

#include <algorithm>
#include <bit>

namespace varve::model {
namespace {

/// All that tells two graphs apart. Sequences and positions reach the ops through an upload.
struct GraphKey {
  std::uint16_t rows;
  std::uint16_t kv_rows;
  Network::Work work;
  std::uint8_t part;
  std::uint8_t expert_variant;
  std::uint8_t head_halvings : 6;
  std::uint8_t is_one_run : 1;
  std::uint8_t is_timed : 1;
};

}  // namespace

MemoryFootprint footprint(const ModelConfig& config, const Capacity& capacity, ops::KvFormat format) {
  Arena arena;
  const State state(config, capacity, format, arena, nullptr, nullptr);
  const Activations activations(config, capacity.decode_rows(), capacity.decode_rows(), arena);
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
      clock_(backend) {
  const auto is_offloaded = [&](const ops::Matrix& matrix) {
    return dense_ != nullptr && dense_->holds(matrix);
  };
  weights_.load(backend, threads, experts_ == nullptr, is_offloaded, progress);
}

Forward Network::forward(const Activations& activations, const ops::Step& step) {
  return {backend_, config_, weights_.tensors(), state_, activations, step, clock_, experts_, dense_};
}

void Network::decode(const Task& task, const std::byte* inputs, std::byte* output,
                     FunctionRef<void()> write_ngrams) {
  backend_.lend_scratch({});
  if (task.work != Work::kModel)
    return replay(task, task.is_begun ? Part::kRest : Part::kWhole, [&] { queue_mtp(task, inputs, output); });

  const Inputs layout(config_, task.rows, nullptr);
  const int split = early_layers();
  const auto queue = [&](Part part, int begin, int end, std::int64_t first_byte, std::int64_t end_byte) {
    replay(task, part, [&] {
      if (first_byte < end_byte)
        backend_.upload(decode_.inputs + first_byte, inputs + first_byte, end_byte - first_byte);
      queue_layers(task, begin, end, output);
    });
  };
  if (split > 0 && !task.is_begun) {
    queue(Part::kStart, 0, split, 0, layout.common_bytes);
    backend_.flush();
  }
  try {
    write_ngrams();
  } catch (...) {
    // The next step will overwrite the inputs, which the early layers may have yet to fetch.
    backend_.finish();
    throw;
  }
  queue(Part::kRest, split, static_cast<int>(config_.layers.size()), split > 0 ? layout.common_bytes : 0,
        layout.bytes);
}

void Network::look_ahead(const Task& next, LookaheadInputs inputs) {
  const ops::Step rows{.kind = ops::RowKind::kDecode, .size = next.rows};
  const Inputs on_device(config_, next.rows, decode_.inputs);
  inputs.embed.drawn = inputs.draw.drawn = decode_.drawn;
  // After the mark, the device reads nothing that the host may change.
  replay({.rows = next.rows}, Part::kDraw, [&] {
    backend_.upload(decode_.inputs, inputs.positions, on_device.position_bytes);
    backend_.run(rows, inputs.draw);
  });
  backend_.mark();

  const bool is_model = next.work == Work::kModel;
  inputs.embed.copies = is_model ? config_.hc_count : 1;
  inputs.embed.output = is_model ? on_device.residual : decode_.block_output;
  replay(next, Part::kDrawnStart, [&] {
    backend_.run(rows, inputs.embed);
    if (is_model) return queue_layers(next, 0, early_layers(), nullptr);
    Forward step = forward(decode_, rows);
    step.run_mtp_attention(next.rows);
    if (next.kv_rows > 0) step.accept_drafts(next.rows - next.kv_rows);
  });
}

/// Offloaded experts are left out, since their prefetches run from one layer into the next.
int Network::early_layers() const {
  // These take about as long as the host needs between two steps.
  constexpr int kWithoutNgrams = 2;
  if (backend_.is_host() || experts_ != nullptr || dense_ != nullptr || !config_.is_first()) return 0;
  if (config_.ngrams.present()) return config_.ngrams.layer;
  return std::min(kWithoutNgrams, static_cast<int>(config_.layers.size()) - 1);
}

void Network::replay(const Task& task, Part part, FunctionRef<void()> queue) {
  if (dense_ != nullptr && task.work == Work::kModel) return queue();
  const ExpertSource* experts = task.work == Work::kModel       ? experts_
                                : task.work == Work::kMtpLogits ? mtp_experts_
                                                                : nullptr;
  const GraphKey key{.rows = static_cast<std::uint16_t>(task.rows),
                     .kv_rows = static_cast<std::uint16_t>(task.kv_rows),
                     .work = task.work,
                     .part = static_cast<std::uint8_t>(part),
                     .expert_variant = experts != nullptr ? experts->graph_variant(task.rows - task.kv_rows)
                                                          : std::uint8_t{0},
                     .head_halvings = static_cast<std::uint8_t>(task.head_halvings),
                     .is_one_run = task.is_one_run,
                     .is_timed = clock_.running()};
  backend_.replay(std::bit_cast<std::uint64_t>(key), queue);
}

void Network::queue_layers(const Task& task, int begin, int end, std::byte* output) {
  const int rows = task.rows;
  Forward step =
      forward(decode_, {.kind = ops::RowKind::kDecode, .size = rows, .is_one_run = task.is_one_run});
  if (begin > 0) step.resume(2 * begin);
  for (int layer = begin; layer < end; ++layer) step.run_layer(layer);
  if (end < std::ssize(config_.layers)) return;
  if (!config_.is_last()) return step.download_stage_output(output);
  step.prepare_head_input(0);
  if (config_.mtp) step.save_hidden_states(0);
  step.run_head(0, rows);
  queue_top_logits(rows, config_.vocabulary, output);
}

void Network::queue_mtp(const Task& task, const std::byte* inputs, std::byte* output) {
  Forward step = forward(decode_, {.kind = ops::RowKind::kDecode, .size = task.rows});
  if (task.is_begun) {
    step.resume(1);
  } else {
    backend_.upload(decode_.inputs, inputs, Inputs(config_, task.rows, nullptr).position_bytes);
    upload_mtp_embeddings(backend_, config_, task.rows, inputs, decode_);
    step.run_mtp_attention(task.rows);
  }
  if (task.work == Work::kMtpKv) return;
  const int vocabulary = draft_vocabulary(config_.vocabulary, task.head_halvings);
  step.run_mtp_head(task.kv_rows, mtp_experts_, vocabulary);
  queue_top_logits(task.rows - task.kv_rows, vocabulary, output);
}

void Network::queue_top_logits(int rows, int vocabulary, std::byte* output) {
  backend_.run({.kind = ops::RowKind::kDecode, .size = rows},
               ops::TopLogits{vocabulary, decode_.logits, reinterpret_cast<ops::TokenLogit*>(output)});
}

void Network::commit(int sequence, int drafts, int first_layer) {
  const ops::CommitDrafts op = state_.commit(sequence, first_layer);
  if (drafts > 0 && op.heads > 0) backend_.run({.kind = ops::RowKind::kDecode, .size = drafts}, op);
}

}  // namespace varve::model
