#include "text/argument_writer.h"

#include <nlohmann/json.hpp>

namespace varve::text {
namespace {

/// More than any number takes. A value is held back until it ends or is this long.
constexpr std::size_t kUndecidedBytes = 96;
constexpr std::string_view kBlanks = " \t\r\n";

/// Some templates print past calls with Python's spellings, and the model copies them.
std::string_view as_json(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

}  // namespace

ArgumentWriter::ArgumentWriter(std::string_view name, JsonTypes types, std::string& json)
    : key_("\""), types_(types) {
  append_escaped(key_, name);
  key_ += "\":";
  json += key_;
  if (types == kString) become_string(json);
}

void ArgumentWriter::push(char byte, std::string& json) {
  if (form_ == Form::kString) {
    append_escaped(json, {&byte, 1});
    return;
  }
  text_ += byte;
  if (form_ == Form::kContainer) {
    follow_container({&byte, 1}, json);
  } else if (text_.size() == kUndecidedBytes) {
    form_ = Form::kContainer;
    if (allows(as_json(text_).starts_with('[') ? kArray : kObject)) {
      follow_container(text_, json);
    } else {
      become_string(json);
    }
  }
}

void ArgumentWriter::finish(std::string& json) {
  if (form_ == Form::kUndecided) {
    // Where a string would do, only the exact spelling of another type is taken as that type.
    const std::string_view trimmed = as_json(text_);
    const std::optional<Json> value = parse_json(trimmed);
    const bool exact = trimmed == text_ || (value && value->is_structured());
    if (value && allows(type_of(*value)) && ((types_ & kString) == 0 || (exact && !value->is_string()))) {
      json += trimmed;
      return;
    }
  }
  if (form_ == Form::kContainer && prefix_.whole()) return;
  if (form_ != Form::kString) become_string(json);
  json += '"';
}

void ArgumentWriter::follow_container(std::string_view bytes, std::string& json) {
  for (const char byte : bytes) {
    if (prefix_.push(byte)) continue;
    become_string(json);
    return;
  }
  json.append(text_, sent_, prefix_.safe_size() - sent_);
  sent_ = prefix_.safe_size();
}

void ArgumentWriter::become_string(std::string& json) {
  if (sent_ > 0)
    json.append(text_, sent_, prefix_.safe_size() - sent_).append(prefix_.closers() + ',' + key_);
  json += '"';
  append_escaped(json, text_);
  text_ = {};
  form_ = Form::kString;
}

/// JSON of the wrong type is still more use to a tool that takes no string than a string would be.
bool ArgumentWriter::allows(JsonTypes type) const { return (types_ & type) != 0 || (types_ & kString) == 0; }

}  // namespace varve::text
