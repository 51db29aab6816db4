#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace varve::text {

/// Byte-pair encoding: within a piece, merges the best-ranked pair, leftmost first, until none is listed.
class Bpe {
 public:
  /// Throws if a byte has no token, or if a merge names or makes a token that does not exist.
  explicit Bpe(const Vocabulary& vocabulary);

  /// Appends the tokens of a piece shorter than 2 GiB, in O(n log n) time.
  void encode(std::string_view piece, std::vector<Token>& tokens) const;

 private:
  struct Merge {
    std::uint32_t rank;
    Token result;
  };

  [[nodiscard]] const Merge* find(Token left, Token right) const;

  std::array<Token, 256> byte_tokens_{};
  boost::unordered_flat_map<std::uint64_t, Merge> merges_;
};

}  // namespace varve::text
