#include "text/jinja/arguments.h"

#include <algorithm>
#include <string>

#include "text/jinja/failure.h"
#include "text/jinja/limits.h"

namespace varve::text::jinja {

const Value* Arguments::find(std::string_view name) const {
  spend(named.size(), kStepCost + name.size());
  for (const auto& [other, value] : named) {
    if (other == name) return &value;
  }
  return nullptr;
}

Arguments Arguments::after(std::size_t count) const {
  const auto skipped = static_cast<std::ptrdiff_t>(std::min(count, positional.size()));
  return {.positional = Items(positional.begin() + skipped, positional.end()), .named = named};
}

void Arguments::bind_into(std::span<const std::string_view> names, std::span<Value> values) const {
  spend(names.size() + named.size(), kStepCost);
  if (positional.size() > names.size()) {
    fail("expected at most ", std::to_string(names.size()), " arguments, but found ",
         std::to_string(positional.size()));
  }
  std::ranges::copy(positional, values.begin());
  for (const auto& [name, value] : named) {
    const auto index = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
    if (index == names.size()) unsupported("argument", name);
    if (index < positional.size()) fail("the argument '", name, "' is given twice");
    values[index] = value;
  }
}

}  // namespace varve::text::jinja
