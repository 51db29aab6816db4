#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace varve::text::jinja {

/// An expression or a statement. Each kind's comment lists its children; `?` marks one that may be kAbsent.
struct Node {
  enum class Kind : std::uint8_t {
    kAbsent,
    kLiteral,      ///< `value`
    kVariable,     ///< `symbol`
    kList,         ///< items...
    kTuple,        ///< items...
    kDict,         ///< key, value, key, value...
    kAttribute,    ///< object; `value` is the name
    kItem,         ///< object, key
    kSlice,        ///< object, start?, stop?, step?
    kCall,         ///< callee, arguments...
    kFilter,       ///< subject, arguments...; `value` is the name
    kTest,         ///< subject, arguments...; `value` is the name
    kKeyword,      ///< argument or default?; `value` and `symbol` are the name
    kNot,          ///< operand
    kNegate,       ///< operand
    kAnd,          ///< left, right
    kOr,           ///< left, right
    kBinary,       ///< left, right; `op`
    kComparison,   ///< first, links...
    kLink,         ///< operand; `op` compares the one before with it
    kConditional,  ///< then, condition, otherwise?
    kCapture,      ///< body, whose output is the value

    kBody,    ///< statements...
    kOutput,  ///< expression
    kIf,      ///< condition, body, condition, body..., and perhaps a last body
    kFor,     ///< target, items, condition?, body, otherwise?
    kSet,     ///< target, expression
    kWith,    ///< assignments (kSet)..., body
    kMacro,   ///< parameters (kKeyword)..., body; `value` and `symbol` are the name
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kAbsent;
  Operator op = Operator::kAdd;
  int line = 0;
  int height = 1;
  int symbol = 0;  ///< An index into Program::symbols.
  Value value;
  std::vector<Node> children;

  [[nodiscard]] std::string_view name() const { return value.text().view(); }
  [[nodiscard]] bool is_present() const { return kind != Kind::kAbsent; }
};

constexpr int kLoopSymbol = 0;

struct Program {
  Node body;
  std::vector<std::string> symbols;  ///< The name of every variable; `loop` is the first.
};

}  // namespace varve::text::jinja
