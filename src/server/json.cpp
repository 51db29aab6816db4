#include "server/json.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "server/refusal.h"

namespace varve::server {
namespace {

using Tree = nlohmann::ordered_json;

constexpr std::size_t kQuotedValueBytes = 60;

/// Counts brackets, colons and commas outside strings, so that the parser never meets a text past the limits.
void check_size(std::string_view text) {
  const auto require = [](bool holds, std::string_view what, int limit) {
    if (holds) return;
    throw Refusal(400, std::format("the JSON is over the limit of {} {}", limit, what), "send a smaller one");
  };
  std::vector<int> members;
  int values = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (in_string) {
      at += byte == '\\' ? 1 : 0;
      in_string = byte != '"';
    } else if (byte == '"') {
      in_string = true;
    } else if (byte == ',') {
      require(++values < kMaxJsonValues, "values", kMaxJsonValues);
    } else if (byte == '{' || byte == '[') {
      members.push_back(0);
      require(std::ssize(members) <= kMaxJsonDepth, "levels", kMaxJsonDepth);
      require(++values < kMaxJsonValues, "values", kMaxJsonValues);
    } else if (!members.empty() && byte == ':') {
      require(++members.back() <= kMaxJsonMembers, "members in an object", kMaxJsonMembers);
    } else if (!members.empty() && (byte == '}' || byte == ']')) {
      members.pop_back();
    }
  }
}

std::string found(const Tree& value) {
  if (value.is_structured()) return std::string("an ") + value.type_name();
  return printable(value.dump(), kQuotedValueBytes);
}

}  // namespace

Json::Json(std::string_view text) {
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
  text_ = std::ranges::all_of(text, is_plain)
              ? std::string(1, '"').append(text) + '"'
              : Tree(text).dump(-1, ' ', false, Tree::error_handler_t::replace);
}

Json::Json(float number) {
  if (std::isfinite(number)) text_ = std::format("{}", number);
}

Json Json::object(std::initializer_list<Member> members) {
  Json json = raw("{}");
  for (const auto& [name, value] : members) json.add(name, value);
  return json;
}

Json Json::array(std::initializer_list<Json> items) {
  Json json = raw("[]");
  for (const Json& item : items) json.push(item);
  return json;
}

Json Json::raw(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json& Json::add(std::string_view name, const Json& value) {
  append(Json(name).text_ + ':', value);
  return *this;
}

Json& Json::push(const Json& item) {
  append({}, item);
  return *this;
}

void Json::append(std::string_view name, const Json& value) {
  const char* comma = is_empty() ? "" : ",";
  const char bracket = text_.back();
  text_.pop_back();
  text_.append(comma).append(name).append(value.text_) += bracket;
}

Field::Field(Value value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}

Field Field::parse(std::string_view text) {
  check_size(text);
  // The parser would take a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    throw Refusal(400, "the body is not valid JSON: it holds a NUL byte", "send one JSON object, in UTF-8");
  }
  Value tree;
  try {
    tree = std::make_shared<const Tree>(Tree::parse(text));
  } catch (const Tree::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);
    throw Refusal(400,
                  "the body is not valid JSON: " + printable(reason.substr(0, reason.find("; last read"))),
                  "send one JSON object, in UTF-8");
  }
  if (!tree->is_object()) throw Refusal(400, "the body is " + found(*tree), "send one JSON object");
  return {std::move(tree), ""};
}

Field Field::child(const Tree& value, std::string path) const {
  return {value.is_null() ? nullptr : Value(value_, &value), std::move(path)};
}

bool Field::is_string() const { return value_ && value_->is_string(); }
bool Field::is_array() const { return value_ && value_->is_array(); }
bool Field::is_object() const { return value_ && value_->is_object(); }

Field Field::operator[](std::string_view name) const {
  std::string path = (path_.empty() ? "" : path_ + '.').append(name);
  if (!value_) return {nullptr, std::move(path)};
  expect(is_object(), "an object");
  const auto member = value_->find(name);
  return member == value_->end() ? Field(nullptr, std::move(path)) : child(*member, std::move(path));
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!value_) return members;
  expect(is_object(), "an object");
  for (const auto& [name, value] : value_->get_ref<const Tree::object_t&>()) {
    members.emplace_back(name, child(value, path_ + '.' + printable(name, kQuotedValueBytes)));
  }
  return members;
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!value_) return items;
  expect(is_array(), "an array");
  items.reserve(value_->size());
  for (const Tree& item : *value_) items.push_back(child(item, std::format("{}[{}]", path_, items.size())));
  return items;
}

const Field& Field::required() const {
  if (!value_) refuse("is missing", "add it");
  return *this;
}

const std::string& Field::string() const {
  expect(required().is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::string_or(std::string_view otherwise) const {
  return value_ ? string() : std::string(otherwise);
}

bool Field::boolean_or(bool otherwise) const {
  if (!value_) return otherwise;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::optional<int> Field::integer(int lowest, int highest) const {
  if (!value_) return std::nullopt;
  // 5.0 is taken too: some languages know no other kind of number.
  const double number = value_->is_number() ? value_->get<double>() : std::nan("");
  if (number >= lowest && number <= highest && number == std::floor(number)) return static_cast<int>(number);
  refuse("is " + found(*value_), std::format("send a whole number from {} to {}", lowest, highest));
}

std::optional<float> Field::number(float lowest, float highest) const {
  if (!value_) return std::nullopt;
  const double number = value_->is_number() ? value_->get<double>() : std::nan("");
  if (number >= lowest && number <= highest) return static_cast<float>(number);
  refuse("is " + found(*value_), std::format("send a number from {} to {}", lowest, highest));
}

std::optional<std::uint64_t> Field::bits() const {
  if (!value_) return std::nullopt;
  expect(value_->is_number_integer(), "a whole number");
  return value_->get<std::uint64_t>();
}

std::string Field::object_text() const {
  if (!value_) return {};
  expect(is_object(), "an object");
  return value_->dump();
}

Json Field::json_or(const Json& otherwise) const { return value_ ? Json::raw(value_->dump()) : otherwise; }

void Field::expect(bool holds, const std::string& wanted) const {
  if (!holds) refuse("is " + found(*value_), "send " + wanted);
}

void Field::refuse(const std::string& problem, const std::string& remedy) const {
  throw Refusal(400, path_ + ' ' + problem, remedy, path_);
}

void Field::unsupported(const std::string& remedy) const {
  const bool has_short_value = value_ && !value_->is_structured();
  refuse(has_short_value ? "is " + found(*value_) + ", which is not supported" : "is not supported", remedy);
}

bool is_json_object(std::string_view text) {
  try {
    return Field::parse(text).is_object();
  } catch (const Refusal&) {
    return false;
  }
}

std::vector<std::string> property_names(std::string_view schema) {
  if (!is_json_object(schema)) return {};
  const nlohmann::ordered_json properties = nlohmann::ordered_json::parse(schema)["properties"];
  std::vector<std::string> names;
  for (auto entry = properties.begin(); properties.is_object() && entry != properties.end(); ++entry)
    names.push_back(entry.key());
  return names;
}

std::string unsorted(const std::string& object, const std::vector<std::string>& first) {
  if (std::ranges::is_sorted(first) || !is_json_object(object)) return object;
  const nlohmann::ordered_json parsed = nlohmann::ordered_json::parse(object);
  const auto& members = parsed.get_ref<const nlohmann::ordered_json::object_t&>();
  if (members.size() < 2 ||
      !std::ranges::is_sorted(members, {}, [](const auto& member) { return member.first; }))
    return object;
  nlohmann::ordered_json ordered;
  for (const std::string& name : first) {
    if (const auto member = members.find(name); member != members.end()) ordered[name] = member->second;
  }
  for (const auto& [name, value] : members) ordered[name] = value;
  return ordered.dump();
}

std::optional<std::string> unescape(std::string_view escaped) {
  const Tree parsed = Tree::parse(std::format("\"{}\"", escaped), nullptr, false);
  if (!parsed.is_string()) return std::nullopt;
  return parsed.get<std::string>();
}

}  // namespace varve::server
