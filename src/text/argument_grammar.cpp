#include "text/argument_grammar.h"

#include <algorithm>
#include <format>

#include "text/call_syntax.h"
#include "text/grammar_rules.h"
#include "text/reply_grammar.h"
#include "text/tool_set.h"

namespace varve::text {
namespace {

std::string on_new_line(std::string_view tag) { return std::format("\n{}", tag); }

/// What CallParser might take for the end of a value.
std::vector<std::string> value_ends() {
  return {on_new_line(kParameterClose), std::format("{}\n", kParameterClose), on_new_line(kParameterOpen),
          on_new_line(kFunctionClose), on_new_line(kCallClose)};
}

Json any_string() {
  const Json example = rule::sequence(
      {rule::text_without({std::string(kCallClose), std::string(kExampleOpen)}), rule::literal(kCallClose)});
  return rule::text_with(kExampleOpen, example, value_ends());
}

/// Empty for a format that only annotates.
std::string format_pattern(const Json& format) {
  std::string date = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])";
  const std::string clock = "([01][0-9]|2[0-3]):[0-5][0-9]";
  std::string time = clock + R"(:[0-5][0-9](\.[0-9]+)?(Z|[+-])" + clock + ")";
  std::string host = R"([A-Za-z0-9]+(-+[A-Za-z0-9]+)*(\.[A-Za-z0-9]+(-+[A-Za-z0-9]+)*)*)";
  const std::string octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
  if (format == "date") return date;
  if (format == "time") return time;
  if (format == "date-time") return date + "T" + time;
  if (format == "hostname") return host;
  if (format == "email") return R"([A-Za-z0-9_%+-]+(\.[A-Za-z0-9_%+-]+)*@)" + host;
  if (format == "ipv4") return octet + R"((\.)" + octet + "){3}";
  if (format == "uuid") return "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
  return {};
}

/// Makes the references of a schema work once it has moved to `#/$defs/root`. Says whether it has any.
bool reroot(Json& schema) {
  if (!schema.is_structured()) return false;
  bool refers = false;
  if (const auto reference = schema.find("$ref"); reference != schema.end() && reference->is_string()) {
    if (auto& path = reference->get_ref<std::string&>(); path.starts_with('#')) path.insert(1, "/$defs/root");
    refers = true;
  }
  for (Json& child : schema) refers = reroot(child) || refers;
  return refers;
}

class StrictArguments {
 public:
  StrictArguments(const Json& root, const std::string& field) : root_(&root), field_(&field) {}

  [[nodiscard]] Json all() {
    std::vector<Json> forms;
    for (const Json* object : resolved(*root_)) {
      spend(*object);
      forms.push_back(parameters(*object));
    }
    return rule::one_of(std::move(forms));
  }

 private:
  /// References make a small schema's rules large.
  void spend(const Json& copied) {
    copied_bytes_ += copied.dump().size();
    if (copied_bytes_ <= kMaxRuleBytes) return;
    refuse_schema(*field_, std::format("its references expand past the limit of {} bytes", kMaxRuleBytes));
  }

  [[nodiscard]] std::vector<const Json*> resolved(const Json& schema) const {
    std::vector<const Json*> found = alternatives(schema, *root_);
    if (found.empty())
      refuse_schema(*field_, "a $ref or an anyOf leads nowhere, in a circle or too many ways");
    return found;
  }

  [[nodiscard]] Json parameters(const Json& object) {
    if (!object.is_object() || (allowed_types(object) & kObject) == 0) {
      refuse_schema(*field_, "a tool's arguments are an object");
    }
    const Json properties = object.value("properties", Json::object());
    const Json required = object.value("required", Json::array());
    if (!properties.is_object() || !required.is_array()) {
      refuse_schema(*field_, "\"properties\" must be an object, and \"required\" an array");
    }
    for (const Json& name : required) {
      if (name.is_string() && properties.contains(name.get<std::string>())) continue;
      refuse_schema(*field_, std::format("{} is required, but is not among the properties", name.dump()));
    }
    std::vector<Json> rules{rule::literal("")};
    for (const auto& [name, schema] : properties.items()) {
      if (!is_writable_name(name)) refuse_schema(*field_, std::format("no call can spell \"{}\"", name));
      Json parameter = rule::sequence({rule::literal(std::format("{}{}>\n", kParameterOpen, name)),
                                       value(schema), rule::literal(std::format("\n{}\n", kParameterClose))});
      const bool is_required = std::ranges::find(required, Json(name)) != required.end();
      rules.push_back(is_required ? std::move(parameter) : rule::optional(std::move(parameter)));
    }
    return rule::sequence(std::move(rules));
  }

  /// A string is written raw, and any other value as JSON.
  [[nodiscard]] Json value(const Json& schema) {
    std::vector<Json> forms;
    for (const Json* form : resolved(schema)) {
      spend(*form);
      if (form->contains("const") || form->contains("enum")) {
        for (const Json& option :
             form->contains("const") ? Json::array({form->at("const")}) : form->at("enum")) {
          forms.push_back(rule::literal(option.is_string() ? option.get<std::string>() : option.dump()));
        }
      } else if (!form->contains("type")) {
        forms.push_back(allowed_types(*form) == kAnyType && form->is_object() ? string(*form) : json(*form));
      } else {
        for (const Json& type : form->at("type")) {
          Json single = *form;
          single["type"] = type;
          forms.push_back(type == "string" ? string(single) : json(single));
        }
      }
    }
    return rule::one_of(std::move(forms));
  }

  [[nodiscard]] Json json(Json schema) {
    if (reroot(schema)) {
      spend(*root_);
      reroot(schema["$defs"]["root"] = *root_);
    }
    return rule::json_value(std::move(schema));
  }

  [[nodiscard]] Json string(const Json& schema) const {
    const int least = length(schema, "minLength", 0);
    const int most = length(schema, "maxLength", -1);
    const Json pattern = schema.value("pattern", Json(format_pattern(schema.value("format", Json()))));
    if (!pattern.is_string()) refuse_schema(*field_, "a pattern must be a string");
    if (const auto& regex = pattern.get_ref<const std::string&>(); !regex.empty()) {
      if (least > 0 || most >= 0)
        refuse_schema(*field_, "a string has both a length and a pattern or format");
      return rule::pattern(regex);
    }
    if (most >= 0 && most < least) refuse_schema(*field_, "a maxLength is below its minLength");
    Json rest = most < 0 ? any_string() : rule::text_without(value_ends());
    if (most >= 0) rest["max_chars"] = most - least;
    if (least == 0) return rest;
    // A tag among the first characters could end the value too early, unless there is only one.
    return rule::sequence({rule::pattern(least == 1 ? R"([\s\S])" : std::format("[^<]{{{}}}", least)), rest});
  }

  [[nodiscard]] int length(const Json& schema, const char* keyword, int otherwise) const {
    constexpr int kMost = 1 << 30;
    if (!schema.contains(keyword)) return otherwise;
    const Json& number = schema.at(keyword);
    if (!number.is_number() || number < 0) refuse_schema(*field_, std::format("{} must be a count", keyword));
    return number < kMost ? number.get<int>() : kMost;
  }

  const Json* root_;
  const std::string* field_;
  std::size_t copied_bytes_ = 0;
};

}  // namespace

Json any_arguments() {
  return rule::repeated(
      rule::sequence({rule::pattern(std::format("{}[^<>\\n]+>\n", kParameterOpen)), any_string(),
                      rule::literal(std::format("\n{}\n", kParameterClose))}));
}

Json strict_arguments(const Json& schema, const std::string& field) {
  return StrictArguments(schema, field).all();
}

}  // namespace varve::text
