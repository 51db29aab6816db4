#include "engine/executor/warm_start.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/executor/prefill_batch.h"

namespace varve::engine {
namespace {

/// A tokenizer numbers its merges by how common they are, after the single bytes. So ids whose logarithms are
/// spread evenly have about the frequencies of a text, by Zipf's law.
std::vector<Token> common_tokens(int count, int vocabulary) {
  const double last = vocabulary / 4.0;
  const double first = std::min(200.0, last / 4);
  std::vector<Token> tokens(count);
  for (int index = 0; index < count; ++index)
    tokens[index] =
        static_cast<Token>(first * std::pow(last / first, std::fmod(index * std::numbers::phi, 1)));
  return tokens;
}

}  // namespace

void warm_expert_caches(ModelRunner& runner, FunctionRef<void()> on_round) {
  constexpr int kSampleTokens = 512;
  const int count = std::min(kSampleTokens, runner.capacity().chunk);
  const int sequence = runner.capacity().sequences - 1;
  runner.restore(sequence, nullptr);
  prefill(runner, sequence, common_tokens(count, runner.config().vocabulary), count,
          [](int, std::span<float>) {});
  runner.sequence(sequence).clear();
  runner.pipeline().finish();
  for (const auto& stage : runner.pipeline().stages()) {
    auto* local = dynamic_cast<LocalStage*>(stage.get());
    if (local != nullptr && local->offloader() != nullptr) local->offloader()->fill(on_round);
  }
}

}  // namespace varve::engine
