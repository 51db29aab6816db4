#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace varve::text::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t {
    kData,         ///< Text outside the tags, with its whitespace already trimmed.
    kOutputBegin,  ///< {{
    kBlockBegin,   ///< {%
    kTagEnd,       ///< }} or %}
    kName,
    kSymbol,
    kString,   ///< With its escapes resolved.
    kInteger,  ///< Without underscores, as is a float.
    kFloat,
    kEnd,
  };

  Kind kind;
  int line;
  std::string text;
};

/// Cuts up a source of valid UTF-8. The last lexeme is always kEnd.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace varve::text::jinja
