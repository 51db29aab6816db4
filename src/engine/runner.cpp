#include "engine/runner.h"

#include <algorithm>

namespace varve::engine {

Plan plan_for(const Device& device, const model::Geometry& geometry, const model::Weights& weights,
              const Settings& settings, int sequences) {
  const ops::Backend& backend = *device.backend;
  return plan_memory(geometry, weights.bytes(), settings, sequences,
                     {device.description(), backend.is_host(), backend.kv_format(), backend.memory()});
}

Runner::Runner(const gguf::ModelFile& file, const model::Geometry& geometry, const model::Capacity& capacity,
               Device& device, FunctionRef<void(std::int64_t)> progress)
    : capacity_(capacity),
      backend_(*device.backend),
      pages_(capacity.pages(), capacity.sequences, capacity.pages_per_sequence()),
      tokens_(capacity.sequences),
      network_(file, geometry, capacity, backend_, *device.threads, progress) {
  for (std::vector<Token>& tokens : tokens_) tokens.reserve(capacity.context);
  runs_.reserve(capacity.sequences);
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

void Runner::read_chunk(int sequence, std::span<const Token> prompt, int logits_from, model::LogitSink sink) {
  const int begin = length(sequence);
  if (capacity_.chunk == 1) {
    const std::span<float> logits = step(sequence, prompt[begin]);
    if (begin >= logits_from) sink(begin, logits);
    return;
  }
  const int end = std::min((begin / capacity_.chunk + 1) * capacity_.chunk, static_cast<int>(prompt.size()));
  network_.read(append(sequence, prompt.subspan(begin, end - begin)), logits_from, sink);
}

std::span<float> Runner::step(std::span<const Feed> feeds) {
  runs_.clear();
  for (const Feed& feed : feeds) runs_.push_back(append(feed.sequence, feed.tokens));
  return network_.generate(runs_);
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
