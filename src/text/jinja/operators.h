// Python's arithmetic and comparisons.
#pragma once

#include "text/jinja/value.h"

namespace pagoda::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

std::string_view spelling(Operator op);

Value operate(Context& context, Operator op, const Value& a, const Value& b);

}  // namespace pagoda::jinja
