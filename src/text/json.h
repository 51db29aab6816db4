#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace varve::text {

/// Key order in a tool's schema ends up in the prompt.
using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 100;

/// Nothing if the text is not JSON, or nests deeper than kMaxJsonDepth.
std::optional<Json> parse_json(std::string_view text);

/// As above, but throws unless it is an object. The error calls the text `what`.
Json parse_json_object(std::string_view text, std::string_view what);

/// Appends text as it is written inside a JSON string.
void append_escaped(std::string& json, std::string_view text);

/// Follows a JSON value while it is being written, so that it can be passed on before it is known to be
/// right.
class JsonPrefix {
 public:
  /// False once no further bytes could make the text JSON.
  bool push(char byte);

  /// How many of the bytes, followed by `closers`, are valid JSON. 0 for a value that is no array or object.
  [[nodiscard]] std::size_t safe_size() const { return safe_size_; }
  [[nodiscard]] std::string closers() const;

  /// Whether the text is one whole array or object.
  [[nodiscard]] bool whole() const { return awaited_ == Awaited::kNothing; }

 private:
  enum class Awaited : unsigned char {
    kContainer,
    kFirstValue,
    kValue,
    kFirstKey,
    kKey,
    kColon,
    kComma,
    kKeyText,
    kText,
    kScalar,
    kNothing,
    kBroken
  };

  Awaited after_structure(char byte);
  Awaited after_text(char byte);
  Awaited begin_value(char byte);
  Awaited close(char byte);
  Awaited safe(Awaited next);

  Awaited awaited_ = Awaited::kContainer;
  std::string open_;  ///< The closing bracket of each open container, outermost first.
  std::string atom_;  ///< The unfinished scalar, or escape in a string.
  std::size_t size_ = 0;
  std::size_t safe_size_ = 0;
  bool safe_in_text_ = false;
};

}  // namespace varve::text
