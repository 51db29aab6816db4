#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "text/json.h"
#include "text/tool_set.h"

namespace varve::text {

/// Turns one parameter of a call into a member of a JSON object, while its value is being written.
///
/// A value becomes JSON where its schema allows that and it is JSON; otherwise it is a string of the same
/// bytes. A long array or object is passed on before its end is known. If it then turns out broken, it is
/// closed, and the member is repeated with the text as a string: JSON readers keep the last.
class ArgumentWriter {
 public:
  /// Each function appends to `json`.
  ArgumentWriter(std::string_view name, JsonTypes types, std::string& json);
  void push(char byte, std::string& json);
  void finish(std::string& json);

 private:
  enum class Form : std::uint8_t { kUndecided, kString, kContainer };

  void follow_container(std::string_view bytes, std::string& json);
  void become_string(std::string& json);
  [[nodiscard]] bool allows(JsonTypes type) const;

  std::string key_;
  JsonTypes types_;
  Form form_ = Form::kUndecided;
  std::string text_;  ///< The value so far, until it is known to be a string.
  JsonPrefix prefix_;
  std::size_t sent_ = 0;  ///< Bytes of `text_` that went out as JSON.
};

}  // namespace varve::text
