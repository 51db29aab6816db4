#include "text/jinja/scopes.h"

#include "text/jinja/failure.h"
#include "text/jinja/limits.h"

namespace varve::text::jinja {

Scopes::Inner::Inner(Scopes& scopes, std::size_t parent) : scopes_(&scopes) {
  spend(2, kStepCost);
  scopes.stack_.push_back({.parent = parent, .serial = ++scopes.last_serial_});
}

Scopes::Inner::Inner(Scopes& scopes, const Macro& macro) : Inner(scopes, scopes.home_of(macro)) {}

const Value& Scopes::get(int symbol) const {
  for (std::size_t at = stack_.size() - 1; at > 0; at = stack_[at].parent) {
    spend(1 + stack_[at].variables.size());
    for (const auto& [other, value] : stack_[at].variables) {
      if (other == symbol) return value;
    }
  }
  return globals_[symbol];
}

void Scopes::set(int symbol, Value value) {
  if (stack_.size() == 1) {
    globals_[symbol] = std::move(value);
    return;
  }
  auto& variables = stack_.back().variables;
  spend(sizeof(Value) + variables.size());
  for (auto& [other, old_value] : variables) {
    if (other != symbol) continue;
    old_value = std::move(value);
    return;
  }
  variables.emplace_back(symbol, std::move(value));
}

Macro Scopes::close_over(const Node& definition) const {
  return {.definition = &definition, .scope = stack_.size() - 1, .serial = stack_.back().serial};
}

std::size_t Scopes::home_of(const Macro& macro) const {
  if (macro.scope >= stack_.size() || stack_[macro.scope].serial != macro.serial) {
    fail("calling a macro after the end of the block that defined it is not supported");
  }
  return macro.scope;
}

}  // namespace varve::text::jinja
