#include "engine/runner.h"

#include <algorithm>

#include "engine/experts/mapped_experts.h"
#include "engine/plan.h"

namespace varve::engine {

namespace {

std::unique_ptr<model::ExpertSource> expert_source(const gguf::ModelFile& file,
                                                   const model::Geometry& geometry, const Loading& loading,
                                                   Device& device, std::byte* pool, std::int64_t page_bytes) {
  const auto& [capacity, placement, prepare_ranking] = loading;
  if (placement.home == Placement::Home::kDevice) return nullptr;
  if (placement.home == Placement::Home::kMapped) {
    return std::make_unique<MappedExperts>(file, *device.backend, placement.layers_in_ram);
  }
  auto offloader =
      std::make_unique<Offloader>(file, model::Weights(file, geometry).experts(), geometry.feed_forward.used,
                                  capacity, placement, device, pool, capacity.pages() * page_bytes);
  if (prepare_ranking) prepare_ranking(offloader->ranking());
  return offloader;
}

}  // namespace

// All of the card's memory is taken first, so that no other program gets it during the long read of the
// experts.
Runner::Runner(const gguf::ModelFile& file, const model::Geometry& geometry, const Loading& loading,
               Device& device, FunctionRef<void(std::int64_t)> progress)
    : capacity_(loading.capacity),
      backend_(*device.backend),
      pages_(capacity_.pages(), capacity_.sequences, capacity_.pages_per_sequence()),
      tokens_(capacity_.sequences),
      page_bytes_(
          model::footprint(geometry, capacity_, capacity_.kv_format.value_or(backend_.kv_format())).page),
      pool_bytes_(std::max(loading.placement.pool_bytes,
                           capacity_.pages() * page_bytes_ + chunk_workspace(geometry, capacity_))),
      pool_(backend_.allocate(pool_bytes_)),
      experts_(expert_source(file, geometry, loading, device, pool_.get(), page_bytes_)),
      network_(file, geometry, capacity_, backend_, *device.threads, {pool_.get(), experts_.get()},
               progress) {
  for (std::vector<Token>& tokens : tokens_) tokens.reserve(capacity_.context);
  runs_.reserve(capacity_.sequences);
  if (offloader() == nullptr) return;
  const model::Weights weights(file, geometry, capacity_.hc_q8);
  const std::int64_t dense_bytes = weights.bytes() - weights.expert_bytes();
  offloader()->load([&](std::int64_t done) { progress(dense_bytes + done); });
}

model::Run Runner::append(int sequence, std::span<const Token> tokens) {
  const int count = static_cast<int>(tokens.size());
  const std::size_t known = pages_.pages(sequence).size();
  pages_.resize(sequence, length(sequence) + count);
  if (const auto added = pages_.pages(sequence).subspan(known); !added.empty()) {
    backend_.upload(network_.state().page_table(sequence) + known, added.data(), added.size_bytes());
  }
  tokens_[sequence].insert(tokens_[sequence].end(), tokens.begin(), tokens.end());
  return {.sequence = sequence, .tokens = tokens_[sequence], .size = count};
}

model::PassShape Runner::next_pass(int sequence, int size) {
  const int begin = length(sequence);
  const int first_end = std::min(capacity_.chunk_end(begin), size);
  model::PassShape pass{first_end - begin, 1, first_end};
  while (offloader() != nullptr && capacity_.chunk > 1 && pass.end < size && pass.chunks < kMostPassChunks) {
    const int end = std::min(capacity_.chunk_end(pass.end), size);
    const model::PassShape longer{std::max(pass.rows, end - pass.end), pass.chunks + 1, end};
    const std::int64_t pages = pages_.extent() + model::pages_for(end) - model::pages_for(begin);
    const std::int64_t needed = pages * page_bytes_ +
                                model::Workspace(network_.geometry(), longer, nullptr).bytes +
                                2 * Streamer::buffer_bytes(offloader()->shape(), end - begin);
    if (needed > pool_bytes_) break;
    pass = longer;
  }
  return pass;
}

void Runner::read_pass(int sequence, std::span<const Token> prompt, int logits_from, model::LogitSink sink,
                       FunctionRef<void(double)> on_progress) {
  const int begin = length(sequence);
  if (capacity_.chunk == 1) {
    const std::span<float> logits = step(sequence, prompt[begin]);
    if (begin >= logits_from) sink(begin, logits);
    return;
  }
  const model::Geometry& geometry = network_.geometry();
  const model::PassShape pass = next_pass(sequence, static_cast<int>(prompt.size()));
  const model::Run run = append(sequence, prompt.subspan(begin, pass.end - begin));
  const std::int64_t workspace_start = pool_bytes_ - model::Workspace(geometry, pass, nullptr).bytes;
  const auto read = [&] {
    const int layers = static_cast<int>(geometry.layers.size());
    network_.read(run, {geometry, pass, pool_.get() + workspace_start}, logits_from, sink, [&](int layer) {
      const bool ends_a_share = (layer + 1) * pass.chunks / layers > layer * pass.chunks / layers;
      if (ends_a_share && layer + 1 < layers) on_progress((layer + 1.0) / layers);
    });
  };
  if (offloader() == nullptr) return read();
  offloader()->serve_pass(run.size, pass.chunks, pages_end(), workspace_start, read);
}

std::span<float> Runner::step(std::span<const Feed> feeds) {
  runs_.clear();
  int rows = 0;
  for (const Feed& feed : feeds) rows += runs_.emplace_back(append(feed.sequence, feed.tokens)).size;
  std::span<float> logits;
  const auto start = [&] { logits = network_.generate(runs_); };
  if (offloader() != nullptr) {
    offloader()->serve_step(rows, pages_end(), start);
  } else {
    start();
    backend_.finish();
  }
  return logits;
}

std::span<float> Runner::step(int sequence, Token token) {
  const Feed feed{sequence, {&token, 1}};
  return step({&feed, 1});
}

void Runner::save(int sequence, Checkpoint& checkpoint) {
  checkpoint.slot.resize(network_.state().slot_bytes());
  checkpoint.tokens = length(sequence);
  std::byte* copy = checkpoint.slot.data();
  for (const std::span<std::byte> piece : network_.state().slot(sequence)) {
    backend_.download(copy, piece.data(), piece.size());
    copy += piece.size();
  }
  backend_.finish();
}

void Runner::restore(int sequence, const Checkpoint& checkpoint) {
  tokens_[sequence].resize(checkpoint.tokens);
  pages_.resize(sequence, checkpoint.tokens);
  if (checkpoint.tokens == 0) return;  // At position 0 the ops ignore the slot.
  const std::byte* copy = checkpoint.slot.data();
  for (const std::span<std::byte> piece : network_.state().slot(sequence)) {
    backend_.upload(piece.data(), copy, piece.size());
    copy += piece.size();
  }
  backend_.finish();
}

}  // namespace varve::engine
