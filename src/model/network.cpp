#include "model/network.h"

#include <algorithm>
#include <initializer_list>

namespace varve::model {
namespace {

/// Gives each field a byte of a graph's key, and the first field the bytes that are left.
std::uint64_t graph_key(std::initializer_list<int> fields) {
  std::uint64_t key = 0;
  for (const int field : fields) key = key << 8 | static_cast<std::uint64_t>(field);
  return key;
}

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
  if (task.work != Work::kModel) return replay(task, 0, [&] { queue_mtp(task, inputs, output); });

  const Inputs layout(config_, task.rows, nullptr);
  const int split = early_layers();
  const auto queue = [&](int begin, int end, std::int64_t first_byte, std::int64_t end_byte) {
    replay(task, begin, [&] {
      if (first_byte < end_byte)
        backend_.upload(decode_.inputs + first_byte, inputs + first_byte, end_byte - first_byte);
      queue_layers(task, begin, end, output);
    });
  };
  if (split > 0) {
    queue(0, split, 0, layout.common_bytes);
    backend_.flush();
  }
  try {
    write_ngrams();
  } catch (...) {
    // The next step will overwrite the inputs, which the early layers may have yet to fetch.
    backend_.finish();
    throw;
  }
  queue(split, static_cast<int>(config_.layers.size()), split > 0 ? layout.common_bytes : 0, layout.bytes);
}

/// Offloaded experts are left out, since their prefetches run from one layer into the next.
int Network::early_layers() const {
  const bool overlaps = !backend_.is_host() && experts_ == nullptr && config_.is_first();
  return overlaps && config_.ngrams.present() ? config_.ngrams.layer : 0;
}

void Network::replay(const Task& task, int first_layer, FunctionRef<void()> queue) {
  if (dense_ != nullptr && task.work == Work::kModel) return queue();
  const ExpertSource* experts = task.work == Work::kModel       ? experts_
                                : task.work == Work::kMtpLogits ? mtp_experts_
                                                                : nullptr;
  const int variant = experts != nullptr ? experts->graph_variant(task.rows - task.kv_rows) : 0;
  // This is all that tells the graphs apart. Sequences and positions reach the ops through an upload.
  backend_.replay(graph_key({task.rows, static_cast<int>(task.work), task.head_halvings, task.kv_rows,
                             (task.is_one_run ? 1 : 0) + (clock_.running() ? 2 : 0), first_layer, variant}),
                  queue);
}

void Network::queue_layers(const Task& task, int begin, int end, std::byte* output) {
  const int rows = task.rows;
  Forward step =
      forward(decode_, {.kind = ops::RowKind::kDecode, .size = rows, .is_one_run = task.is_one_run});
  if (begin > 0) step.resume();
  for (int layer = begin; layer < end; ++layer) step.run_layer(layer);
  if (end < std::ssize(config_.layers)) return;
  if (!config_.is_last()) return step.download_stage_output(output);
  step.prepare_head_input(0);
  if (config_.mtp) step.save_hidden_states(0);
  step.run_head(0, rows);
  queue_top_logits(rows, config_.vocabulary, output);
}

void Network::queue_mtp(const Task& task, const std::byte* inputs, std::byte* output) {
  backend_.upload(decode_.inputs, inputs, Inputs(config_, task.rows, nullptr).one_stream_bytes);
  upload_mtp_embeddings(backend_, config_, task.rows, inputs, decode_);
  Forward step = forward(decode_, {.kind = ops::RowKind::kDecode, .size = task.rows});
  step.run_mtp_attention(task.rows);
  if (task.work == Work::kMtpKv) return;
  const int vocabulary = draft_vocabulary(config_.vocabulary, task.head_halvings);
  step.run_mtp_head(task.kv_rows, mtp_experts_, vocabulary);
  queue_top_logits(task.rows - task.kv_rows, vocabulary, output);
}

void Network::queue_top_logits(int rows, int vocabulary, std::byte* output) {
  backend_.run({.kind = ops::RowKind::kDecode, .size = rows},
               ops::TopLogits{vocabulary, decode_.logits, reinterpret_cast<ops::TokenLogit*>(output)});
}

void Network::commit(int sequence, int drafts) {
  const ops::CommitDrafts op = state_.commit(sequence);
  if (drafts > 0 && op.heads > 0) backend_.run({.kind = ops::RowKind::kDecode, .size = drafts}, op);
}

}  // namespace varve::model
