#pragma once

#include "model/memory/activations.h"
#include "model/memory/capacity.h"

namespace varve::model {

/// The staging memory of Network::look_ahead. With no memory it only measures.
struct LookaheadMemory {
  LookaheadMemory(const ModelConfig& config, const Capacity& capacity, std::int64_t embedding_bytes,
                  std::byte* memory) {
    Arena arena(memory);
    positions = arena.take<std::byte>(Inputs(config, capacity.decode_rows(), nullptr).position_bytes);
    rules = arena.take<ops::DrawRule>(capacity.decode_rows());
    reported = arena.take<ops::DrawnToken>(capacity.decode_rows());
    counts = arena.take<std::uint8_t>(std::int64_t{capacity.sequences} *
                                      ops::DrawTokens::pitch_for(config.vocabulary));
    embeddings = arena.take<std::uint8_t>(embedding_bytes);
    bytes = arena.bytes();
  }

  std::byte* positions = nullptr;
  ops::DrawRule* rules = nullptr;
  ops::DrawnToken* reported = nullptr;
  std::uint8_t* counts = nullptr;
  std::uint8_t* embeddings = nullptr;  ///< A GPU reads so few of them that they are not worth VRAM.
  std::int64_t bytes = 0;
};

}  // namespace varve::model
