#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/failure.h"
#include "text/jinja/formatting.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace varve::text::jinja {
namespace {

void check_overflow(bool overflowed) {
  if (overflowed) fail("an integer passes the limit of 64 bits");
}

Int power(Int base, Int exponent) {
  Int result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) check_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) check_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

// Python rounds a quotient down, so a remainder has the divisor's sign.
template <class Number>
Number floor_remainder(Number truncated, Number divisor) {
  return truncated != 0 && (truncated < 0) != (divisor < 0) ? truncated + divisor : truncated;
}

Int integer_arithmetic(Operator op, Int left, Int right) {
  Int result = 0;
  switch (op) {
    case Operator::kAdd:
      check_overflow(__builtin_add_overflow(left, right, &result));
      return result;
    case Operator::kSubtract:
      check_overflow(__builtin_sub_overflow(left, right, &result));
      return result;
    case Operator::kMultiply:
      check_overflow(__builtin_mul_overflow(left, right, &result));
      return result;
    case Operator::kFloorDivide:
      if (right == -1) return integer_arithmetic(Operator::kSubtract, 0, left);
      return (left / right) - (floor_remainder(left % right, right) != left % right ? 1 : 0);
    case Operator::kModulo:
      return right == -1 ? 0 : floor_remainder(left % right, right);
    default:
      return power(left, right);
  }
}

double float_arithmetic(Operator op, double left, double right) {
  spend(kAllocationCost);  // pow and fmod take as long as several steps.
  switch (op) {
    case Operator::kAdd:
      return left + right;
    case Operator::kSubtract:
      return left - right;
    case Operator::kMultiply:
      return left * right;
    case Operator::kDivide:
      return left / right;
    case Operator::kFloorDivide:
      return std::round((left - float_arithmetic(Operator::kModulo, left, right)) / right);
    case Operator::kModulo: {
      const double remainder = floor_remainder(std::fmod(left, right), right);
      return std::copysign(remainder, right);
    }
    default:
      return std::pow(left, right);
  }
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double left_number = left.number();
  const double right_number = right.number();
  const bool divides = op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && right_number == 0) fail("division by zero");
  const bool gives_float = op == Operator::kDivide || (op == Operator::kPower && right_number < 0);
  if (left.is_integer() && right.is_integer() && !gives_float) {
    return integer_arithmetic(op, left.integer(), right.integer());
  }
  return float_arithmetic(op, left_number, right_number);
}

Text concatenate(Text left, const Text& right) {
  left.append(right);
  return left;
}

bool is_sequence(const Value& value) { return value.list() != nullptr && value.list()->is_sequence(); }

const Items& items_like(const Value& model, const Value& value) {
  if (value.list() == nullptr || value.list()->kind != model.list()->kind) value.reject(model.type_name());
  return value.list()->items;
}

Value add(const Value& left, const Value& right) {
  if (left.is<Text>()) {
    if (!left.text().is_safe() && !right.text().is_safe()) return concatenate(left.text(), right.text());
    return concatenate(escape_html(left.text()), escape_html(right.text())).as_safe();
  }
  if (!is_sequence(left)) return arithmetic(Operator::kAdd, left, right);
  Items items = left.list()->items;
  for (const Value& item : items_like(left, right)) items.push_back(item);
  return make_list(std::move(items), left.list()->kind);
}

Value multiply(const Value& left, const Value& right) {
  if (left.is_integer() && !right.is_number()) return multiply(right, left);
  if (left.is<Text>()) return repeat(left.text(), right.integer());
  if (!is_sequence(left)) return arithmetic(Operator::kMultiply, left, right);
  Items items;
  for (Int times = right.integer(); times > 0 && left.truthy(); --times) {
    for (const Value& item : left.list()->items) push(items, item);
  }
  return make_list(std::move(items), left.list()->kind);
}

bool contains(const Value& container, const Value& item) {
  if (container.is<Text>()) return find(container.text().view(), item.text().view()) != std::string::npos;
  if (const Dict* dict = container.dict()) return dict->find(item) != nullptr;
  const ListPtr list = iterate(container);
  return std::ranges::any_of(list->items, [&](const Value& other) { return equal(item, other); });
}

}  // namespace

Value operate(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kAdd:
      return add(left, right);
    case Operator::kMultiply:
      return multiply(left, right);
    case Operator::kModulo:
      return left.is<Text>() ? format_percent(left.text(), right) : arithmetic(op, left, right);
    case Operator::kConcatenate:
      return concatenate(to_text(left), to_text(right));
    case Operator::kEqual:
      return equal(left, right);
    case Operator::kNotEqual:
      return !equal(left, right);
    case Operator::kLess:
      return less(left, right);
    case Operator::kLessOrEqual:
      return less(left, right) || equal(left, right);
    case Operator::kGreater:
      return operate(Operator::kLess, right, left);
    case Operator::kGreaterOrEqual:
      return operate(Operator::kLessOrEqual, right, left);
    case Operator::kIn:
      return contains(right, left);
    case Operator::kNotIn:
      return !contains(right, left);
    default:
      return arithmetic(op, left, right);
  }
}

Value negate(const Value& number) {
  if (number.is_integer()) return integer_arithmetic(Operator::kSubtract, 0, number.integer());
  return -number.number();
}

bool less(const Value& left, const Value& right) {
  spend(kStepCost);
  if (left.is<Text>()) {
    spend(std::min(left.text().size(), right.text().size()));
    return left.text().view() < right.text().view();
  }
  if (is_sequence(left)) {
    const Items& others = items_like(left, right);
    const auto [mine, theirs] = std::ranges::mismatch(left.list()->items, others, equal);
    return theirs != others.end() && (mine == left.list()->items.end() || less(*mine, *theirs));
  }
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  return left.number() < right.number();
}

}  // namespace varve::text::jinja
