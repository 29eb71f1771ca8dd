// A parsed template.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace pagoda::jinja {

struct Expression {
  // The comments list the operands.
  enum class Kind {
    kConstant,
    kString,
    kVariable,
    kCaptured,     // the output of the enclosing `set` or `filter` block
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value, ...
    kAttribute,    // subject
    kItem,         // subject, key
    kSlice,        // subject, start, stop, step
    kCall,         // callee, arguments
    kBuiltin,      // subject of the filter or test, arguments
    kSigned,       // operand, whose factor is the constant
    kNot,          // operand
    kAnd,          // left, right
    kOr,           // left, right
    kConditional,  // value if true, condition, value if false
    kArithmetic,   // left, right
    kComparison,   // one more than there are operators
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  int height = 1;
  std::vector<Expression> operands;
  std::string text;  // of a string; the name of a variable or attribute
  Value constant;
  std::vector<Operator> operators;
  std::vector<std::string> keywords;  // the names of the last arguments
  const Builtin* builtin = nullptr;
};

struct Statement;
using Block = std::vector<Statement>;

struct Output {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };
  std::vector<Branch> branches;
  Block otherwise;
};

// A target is a variable, a tuple of targets, or an attribute of a namespace.
struct For {
  Expression target;
  Expression items;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

struct Set {
  Expression target;
  Expression value;
};

// Renders `body`, passes that through `filters`, and assigns the result or, without a target, writes it.
struct Capture {
  std::optional<Expression> target;
  Expression filters;
  Block body;
};

// A block with a scope of its own.
struct With {
  std::vector<Set> variables;
  Block body;
};

struct MacroDefinition {
  struct Parameter {
    std::string name;
    std::optional<Expression> fallback;
  };
  std::string name;
  std::vector<Parameter> parameters;
  Block body;
  bool uses_varargs = false;
  bool uses_kwargs = false;
};

// Where to go on after a statement.
enum class Flow { kNext, kBreak, kContinue };

struct Statement {
  int line;
  std::variant<Output, If, For, Set, Capture, With, MacroDefinition, Flow> node;
};

}  // namespace pagoda::jinja
