// The pieces of a structural tag, which is how xgrammar takes a grammar that mixes text and JSON schemas.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/json.h"

namespace varve::text::rule {

inline Json literal(std::string_view text) { return {{"type", "const_string"}, {"value", text}}; }
inline Json pattern(std::string_view regex) { return {{"type", "regex"}, {"pattern", regex}}; }
inline Json sequence(std::vector<Json> rules) {
  return {{"type", "sequence"}, {"elements", std::move(rules)}};
}
inline Json one_of(std::vector<Json> rules) { return {{"type", "or"}, {"elements", std::move(rules)}}; }
inline Json optional(Json rule) { return {{"type", "optional"}, {"content", std::move(rule)}}; }
inline Json at_least_once(Json rule) { return {{"type", "plus"}, {"content", std::move(rule)}}; }
inline Json repeated(Json rule) { return {{"type", "star"}, {"content", std::move(rule)}}; }

inline Json text_without(const std::vector<std::string>& strings) {
  return {{"type", "any_text"}, {"excludes", strings}};
}

/// Text without `strings`, in which each `trigger` is followed by `rule`.
inline Json text_with(std::string_view trigger, Json rule, const std::vector<std::string>& strings) {
  return {{"type", "dispatch"},
          {"rules", Json::array({Json::array({trigger, std::move(rule)})})},
          {"excludes", strings}};
}

inline Json json_value(Json schema) {
  // Enough to indent deep values. Without a limit, a model that is denied its token may pad for ever.
  constexpr int kMaxBlanks = 40;
  return {{"type", "json_schema"}, {"json_schema", std::move(schema)}, {"max_whitespace_cnt", kMaxBlanks}};
}

}  // namespace varve::text::rule
