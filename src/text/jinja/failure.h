#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace varve::text::jinja {

/// Thrown within the interpreter. The stage that catches it adds the line, and Template makes it an Error.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& message, bool refusal = false)
      : std::runtime_error(message), is_refusal(refusal) {}

  int line = 0;
  bool is_refusal;  ///< The template itself called `raise_exception`.
};

[[noreturn]] inline void fail_with_parts(std::initializer_list<std::string_view> parts) {
  std::string message;
  for (const std::string_view part : parts) message += part;
  throw Failure(message);
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  fail_with_parts({std::string_view(parts)...});
}

[[noreturn]] inline void unsupported(std::string_view kind, std::string_view name) {
  fail("the ", kind, " '", name, "' is not supported");
}

}  // namespace varve::text::jinja
