#include "text/jinja/limits.h"

#include <string>

#include "text/jinja/failure.h"

namespace varve::text::jinja {
namespace {

Budget*& current_budget() {
  thread_local Budget* budget = nullptr;
  return budget;
}

}  // namespace

Budget::Budget(std::size_t units) : granted_(units), left_(units) { current_budget() = this; }

Budget::~Budget() { current_budget() = nullptr; }

void spend(std::size_t count, std::size_t cost) {
  Budget* budget = current_budget();
  if (budget == nullptr) return;
  std::size_t units = 0;
  if (__builtin_mul_overflow(count, cost, &units) || units > budget->left_) {
    fail("it passes the limit of work for this input: ", std::to_string(budget->granted_ / kStepCost),
         " steps, or ", std::to_string(budget->granted_ >> 20U), " MiB of text");
  }
  budget->left_ -= units;
}

Nesting::Nesting(int& depth, int limit) : depth_(&depth) {
  if (depth >= limit) fail("it nests or recurses past the limit of ", std::to_string(limit), " levels");
  ++depth;
}

}  // namespace varve::text::jinja
