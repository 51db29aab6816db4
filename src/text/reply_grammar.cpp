#include "text/reply_grammar.h"

#include <algorithm>
#include <array>
#include <format>
#include <map>

#include "base/printable.h"
#include "text/argument_grammar.h"
#include "text/call_syntax.h"
#include "text/grammar_rules.h"
#include "text/tool_set.h"
#include "text/utf8.h"

namespace varve::text {
namespace {

using Choice = ToolChoice::Kind;

std::string structural_tag(Json rule) {
  return Json{{"type", "structural_tag"}, {"format", std::move(rule)}}.dump();
}

/// Finds the keywords that xgrammar would pass over in silence.
void require_enforceable(const Json& schema, const std::string& field) {
  constexpr std::array kUnenforced{
      "not", "if", "contains", "uniqueItems", "dependentRequired", "dependentSchemas"};
  constexpr std::array kOneSchema{"items", "additionalProperties", "propertyNames"};
  constexpr std::array kManySchemas{
      "properties", "patternProperties", "$defs", "definitions", "prefixItems", "anyOf", "oneOf", "allOf"};
  if (!schema.is_object()) return;
  for (const auto& [keyword, value] : schema.items()) {
    const auto is_among = [&](const auto& keywords) { return std::ranges::count(keywords, keyword) > 0; };
    if ((is_among(kUnenforced) && value != false) || (keyword == "allOf" && value.size() > 1)) {
      refuse_schema(field, std::format("\"{}\" is not supported", keyword));
    }
    if (is_among(kOneSchema)) require_enforceable(value, field);
    if (!is_among(kManySchemas)) continue;
    for (const Json& child : value) require_enforceable(child, field);
  }
}

void require_at_most(std::size_t count, std::size_t limit, std::string_view what, const std::string& field) {
  if (count > limit)
    refuse_schema(field, std::format("it has {} {}, and the limit is {}", count, what, limit));
}

/// Gives the number of objects. It looks everywhere, since a $ref may point anywhere.
std::size_t require_small_parts(const Json& part, const std::string& field) {
  if (!part.is_structured()) return 0;
  const auto check_pattern = [&](const std::string& pattern) {
    require_at_most(pattern.size(), kMaxPatternBytes, "bytes in a pattern", field);
  };
  std::size_t objects = part.is_object() ? 1 : 0;
  for (const auto& [key, value] : part.items()) {
    if (key == "enum") require_at_most(value.size(), kMaxEnumValues, "values in an enum", field);
    if (key == "pattern" && value.is_string()) check_pattern(value.get<std::string>());
    if (key == "patternProperties") {
      for (const auto& entry : value.items()) check_pattern(entry.key());
    }
    objects += require_small_parts(value, field);
  }
  return objects;
}

Json checked_schema(std::string_view text, const std::string& field) {
  require_at_most(text.size(), kMaxSchemaBytes, "bytes", field);
  Json schema = text.empty() ? Json::object() : parse_json_object(text, field);
  require_at_most(require_small_parts(schema, field), kMaxSchemaObjects, "objects", field);
  require_enforceable(schema, field);
  return schema;
}

void check_choice(const std::vector<Tool>& tools, const ToolChoice& choice) {
  if (choice.kind == Choice::kRequired && tools.empty()) {
    throw Error("tool_choice requires a call, but there are no tools", "declare a tool, or drop tool_choice");
  }
  if (choice.kind == Choice::kNamed && std::ranges::find(tools, choice.name, &Tool::name) == tools.end()) {
    throw Error(
        std::format("tool_choice names \"{}\", which is not among the tools", printable(choice.name, 80)),
        "declare that tool, or name another");
  }
}

/// Each text and then its rule, as a tree of shared starts. In a flat list, every tool that a name may still
/// turn out to be has a state of its own, whose mask takes a millisecond to make.
Json branches(const std::map<std::string, Json>& ways) {
  std::map<std::string, std::vector<std::string>> by_first_character;
  for (const auto& [text, rule] : ways) {
    std::size_t end = 0;
    next_character(text, end);
    by_first_character[text.substr(0, end)].push_back(text);
  }
  std::vector<Json> forms;
  for (const auto& [character, texts] : by_first_character) {
    const std::string& first = texts.front();
    std::size_t shared = std::ranges::mismatch(first, texts.back()).in1 - first.begin();
    while (is_continuation(first[shared])) --shared;
    std::map<std::string, Json> rests;
    for (const std::string& text : texts) rests.emplace(text.substr(shared), ways.at(text));
    forms.push_back(rule::sequence(
        {rule::literal(first.substr(0, shared)), texts.size() == 1 ? ways.at(first) : branches(rests)}));
  }
  return rule::one_of(std::move(forms));
}

/// A call to one of the chosen tools, from after its opening tag.
Json call_body(const std::vector<Tool>& tools, const ToolChoice& choice, ReplyGrammar& grammar) {
  require_at_most(std::ranges::count_if(tools, &Tool::strict), kMaxStrictTools, "strict tools",
                  "the list of tools");
  std::size_t rule_bytes = 0;
  std::map<std::string, Json> strict;
  std::map<std::string, Json> loose;
  for (std::size_t index = 0; index < tools.size(); ++index) {
    const Tool& tool = tools[index];
    require_writable_name(tool, index);
    if (choice.kind == Choice::kNamed && tool.name != choice.name) continue;
    const std::string name = tool.name + ">\n";
    if (!tool.strict) {
      loose.emplace(name, rule::literal(""));
      continue;
    }
    const std::string field = std::format("tools[{}].parameters (of {})", index, printable(tool.name));
    Json arguments = strict_arguments(checked_schema(tool.parameters, field), field);
    grammar.parts.push_back({.field = field, .tag = structural_tag(arguments)});
    rule_bytes += grammar.parts.back().tag.size();
    require_at_most(rule_bytes, kMaxRuleBytes, "bytes of rules", "the list of tools");
    strict.emplace(name, std::move(arguments));
  }
  std::vector<Json> forms;
  if (!strict.empty()) forms.push_back(branches(strict));
  if (!loose.empty()) forms.push_back(rule::sequence({branches(loose), any_arguments()}));
  return rule::sequence({rule::literal(std::format("\n{}", kFunctionOpen)), rule::one_of(std::move(forms)),
                         rule::literal(std::format("{}\n{}", kFunctionClose, kCallClose))});
}

/// Calls and nothing else. ToolChoice::parallel needs no rule, since it ends the reply with the first.
Json only_calls(Json body, const ToolChoice& choice) {
  Json call = rule::sequence({rule::literal(kCallOpen), std::move(body)});
  if (choice.kind == Choice::kNamed) return call;
  return rule::at_least_once(rule::sequence({std::move(call), rule::optional(rule::literal("\n"))}));
}

std::optional<Json> answer_rule(const Request& request, ReplyGrammar& grammar) {
  const std::vector<Tool>& tools = request.prompt.tools;
  const ToolChoice& choice = request.tool_choice;
  std::optional<Json> json;
  if (!request.answer_schema.empty()) {
    const std::string field = "the schema of the response format";
    json.emplace(rule::json_value(checked_schema(request.answer_schema, field)));
    grammar.parts.push_back({.field = field, .tag = structural_tag(*json)});
  }
  if (tools.empty()) return json;
  if (choice.kind == Choice::kNone) return json.value_or(rule::text_without({std::string(kCallOpen)}));
  if (choice.kind != Choice::kAuto) return only_calls(call_body(tools, choice, grammar), choice);
  if (json) return rule::one_of({*json, only_calls(call_body(tools, choice, grammar), choice)});
  if (std::ranges::none_of(tools, &Tool::strict)) return std::nullopt;
  return rule::text_with(kCallOpen, call_body(tools, choice, grammar), {});
}

}  // namespace

std::optional<ReplyGrammar> reply_grammar(const Request& request) {
  check_choice(request.prompt.tools, request.tool_choice);
  ReplyGrammar grammar;
  std::optional<Json> answer = answer_rule(request, grammar);
  if (!answer) return std::nullopt;
  if (request.prompt.in_reasoning && !request.raw) {
    *answer = rule::sequence({rule::text_without({std::string(kThinkClose)}), rule::literal(kThinkClose),
                              rule::pattern("\n{0,2}"), *answer});
  }
  grammar.tag = structural_tag(std::move(*answer));
  return grammar;
}

void refuse_schema(const std::string& field, const std::string& reason) {
  throw Error(std::format("{} cannot be enforced: {}", field, printable(reason, 300)),
              "correct or simplify the schema");
}

}  // namespace varve::text
