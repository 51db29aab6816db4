#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>

#include "text/jinja/failure.h"
#include "text/jinja/limits.h"

namespace varve::text::jinja {
namespace {

constexpr std::size_t kLargestUnindexedDict = 8;

// Comparing, printing and destroying a value all recurse through it, so its depth is limited when it is made.
int depth_around(const Value& item) {
  int depth = 1;
  if (const List* list = item.list()) depth += list->depth;
  if (const Dict* dict = item.dict()) depth += dict->depth();
  if (const auto* loop = item.get_if<Loop>()) depth += loop->items->depth;
  if (depth > kMaxValueDepth)
    fail("a value nests past the limit of ", std::to_string(kMaxValueDepth), " levels");
  return depth;
}

std::size_t hash(const Value& key) {
  if (key.is_number()) return std::hash<double>()(key.number());
  const auto* text = key.get_if<Text>();
  if (text == nullptr) return 0;
  spend(text->size());
  return std::hash<std::string_view>()(text->view());
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Int Value::integer() const {
  if (const auto* flag = get_if<bool>()) return *flag ? 1 : 0;
  if (const auto* value = get_if<Int>()) return *value;
  reject("an integer");
}

double Value::number() const {
  if (const auto* value = get_if<double>()) return *value;
  if (const auto* large = get_if<LargeInt>()) return static_cast<double>(large->value);
  if (!is_integer()) reject("a number");
  return static_cast<double>(integer());
}

const Text& Value::text() const {
  if (const auto* value = get_if<Text>()) return *value;
  reject("a string");
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (is<Text>()) return !text().empty();
  if (const List* items = list()) return items->kind == List::Kind::kGenerator || !items->items.empty();
  if (const Dict* entries = dict()) return !entries->entries().empty();
  return is_given();
}

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, 4> kListNames{"a list", "a tuple", "a range or view",
                                                              "a generator"};
  static constexpr std::array<std::string_view, std::variant_size_v<Variant>> kNames{"an undefined value",
                                                                                     "none",
                                                                                     "a boolean",
                                                                                     "an integer",
                                                                                     "a very large integer",
                                                                                     "a float",
                                                                                     "a string",
                                                                                     "a list",
                                                                                     "a dict",
                                                                                     "a namespace",
                                                                                     "a loop",
                                                                                     "a macro",
                                                                                     "a function"};
  return list() != nullptr ? kListNames[static_cast<std::size_t>(list()->kind)] : kNames[variant_.index()];
}

void Value::reject(std::string_view wanted) const {
  const auto* undefined = get_if<Undefined>();
  if (undefined != nullptr && !undefined->name.empty()) {
    fail("expected ", wanted, ", but '", undefined->name, "' is undefined");
  }
  fail("expected ", wanted, ", but found ", type_name());
}

void Dict::set(const Value& key, Value value) {
  depth_ = std::max({depth_, depth_around(key), depth_around(value)});
  if (const auto existing = position(key)) {
    entries_[*existing].second = std::move(value);
    return;
  }
  spend(sizeof(Entry) + kAllocationCost);
  entries_.emplace_back(key, std::move(value));
  if (entries_.size() <= kLargestUnindexedDict) return;
  for (std::size_t at = positions_by_hash_.size(); at < entries_.size(); ++at) {
    positions_by_hash_.emplace(hash(entries_[at].first), at);
  }
}

const Value* Dict::find(const Value& key) const {
  const auto found = position(key);
  return found ? &entries_[*found].second : nullptr;
}

std::optional<std::size_t> Dict::position(const Value& key) const {
  if (positions_by_hash_.empty()) {
    for (std::size_t at = 0; at < entries_.size(); ++at) {
      if (equal(entries_[at].first, key)) return at;
    }
    return std::nullopt;
  }
  for (auto [found, end] = positions_by_hash_.equal_range(hash(key)); found != end; ++found) {
    if (equal(entries_[found->second].first, key)) return found->second;
  }
  return std::nullopt;
}

Value make_list(Items items, List::Kind kind) {
  spend(kAllocationCost + (items.size() * sizeof(Value)));
  int depth = 1;
  for (const Value& item : items) depth = std::max(depth, depth_around(item));
  return std::make_shared<const List>(List{.items = std::move(items), .kind = kind, .depth = depth});
}

Value make_dict(Dict dict) {
  spend(kAllocationCost);
  return std::make_shared<const Dict>(std::move(dict));
}

void push(Items& items, Value item) {
  spend(sizeof(Value));
  items.push_back(std::move(item));
}

bool equal(const Value& left, const Value& right) {
  spend(kStepCost);
  if (left.is<Text>() && right.is<Text>()) {
    if (left.text().size() == right.text().size()) spend(left.text().size());
    return left.text().view() == right.text().view();
  }
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.list() != nullptr && right.list() != nullptr) {
    return left.list()->kind == right.list()->kind &&
           std::ranges::equal(left.list()->items, right.list()->items, equal);
  }
  if (left.dict() != nullptr && right.dict() != nullptr) return equal_dicts(*left.dict(), *right.dict());
  if (left.is<Namespace>() && right.is<Namespace>()) {
    return left.get_if<Namespace>()->fields == right.get_if<Namespace>()->fields;
  }
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

}  // namespace varve::text::jinja
