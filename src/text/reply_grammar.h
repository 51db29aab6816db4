#pragma once

#include <optional>
#include <string>
#include <vector>

#include "varve/request.h"

namespace varve::text {

// xgrammar's stack grows with a schema's depth, and its time faster than a schema's size.
constexpr std::size_t kMaxSchemaBytes = std::size_t{256} << 10U;
constexpr std::size_t kMaxSchemaObjects = 2000;
constexpr std::size_t kMaxPatternBytes = 2000;
constexpr std::size_t kMaxEnumValues = 1000;
constexpr std::size_t kMaxStrictTools = 500;
constexpr std::size_t kMaxRuleBytes = std::size_t{4}
                                      << 20U;  ///< Of all strict tools, with references expanded.

/// The replies that a request allows, written as xgrammar's structural tags.
struct ReplyGrammar {
  /// What one schema contributes, so that an error can name the one at fault.
  struct Part {
    std::string field;
    std::string tag;
  };

  std::string tag;
  std::vector<Part> parts;
};

/// Nothing if the request allows any reply. Reasoning is left free, up to the tag that closes it. Throws for
/// a tool choice that the tools cannot meet, and for a schema that asks for what cannot be enforced.
std::optional<ReplyGrammar> reply_grammar(const Request& request);

/// Throws the error for a schema that sampling cannot enforce.
[[noreturn]] void refuse_schema(const std::string& field, const std::string& reason);

}  // namespace varve::text
