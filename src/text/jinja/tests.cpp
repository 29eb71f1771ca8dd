// What can follow `is`.
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

template <class... Types>
Value holds(const Call& call) {
  return (call.subject.is<Types>() || ...);
}

template <Operator kOperator>
Value relation(const Call& call) {
  return operate(call.context, kOperator, call.subject, call.required(0));
}

template <bool kExpected>
Value is_boolean(const Call& call) {
  return call.subject.is<bool>() && call.subject.is_true() == kExpected;
}

template <Case kCase, Case kOpposite>
Value is_in_case(const Call& call) {
  const std::string_view text = call.text();
  call.context.step(text.size());
  return change_case(text, kCase) == text && change_case(text, kOpposite) != text;
}

Value has_remainder(const Call& call, const Value& divisor, int remainder) {
  return equal(call.context, operate(call.context, Operator::kModulo, call.subject, divisor), remainder);
}

// Whatever has a length and can be indexed, which for Jinja2 includes a dict and an undefined value.
Value is_sequence(const Call& call) {
  if (const List* list = call.subject.list()) return list->is_sequence();
  return holds<std::string_view, Markup, const Dict*, Undefined>(call);
}

Value is_same(const Call& call) {
  const Value& a = call.subject;
  const Value b = call.required(0);
  if (a.list() || a.dict()) return a.list() == b.list() && a.dict() == b.dict();
  return a.is_defined() && a.type_name() == b.type_name() && equal(call.context, a, b);
}

constexpr Builtin kTests[] = {
    {"boolean", holds<bool>},
    {"callable", holds<Function, const Macro*, Loop*, Undefined>},
    {"defined", [](const Call& call) -> Value { return call.subject.is_defined(); }},
    {"divisibleby", [](const Call& call) { return has_remainder(call, call.required(0), 0); }, {"num"}},
    {"escaped", holds<Markup>},
    {"even", [](const Call& call) { return has_remainder(call, 2, 0); }},
    {"false", is_boolean<false>},
    {"float", holds<double>},
    {"in", relation<Operator::kIn>, {"seq"}},
    {"integer", holds<int64_t, Huge>},
    {"iterable", holds<std::string_view, Markup, List*, const Dict*, Loop*, Undefined>},
    {"lower", is_in_case<Case::kLower, Case::kUpper>},
    {"mapping", holds<const Dict*>},
    {"none", holds<None>},
    {"number", holds<bool, int64_t, Huge, double>},
    {"odd", [](const Call& call) { return has_remainder(call, 2, 1); }},
    {"sameas", is_same, {"other"}},
    {"sequence", is_sequence},
    {"string", holds<std::string_view, Markup>},
    {"true", is_boolean<true>},
    {"undefined", holds<Undefined>},
    {"upper", is_in_case<Case::kUpper, Case::kLower>},

    {"==", relation<Operator::kEqual>, {"other"}},
    {"eq", relation<Operator::kEqual>, {"other"}},
    {"equalto", relation<Operator::kEqual>, {"other"}},
    {"!=", relation<Operator::kNotEqual>, {"other"}},
    {"ne", relation<Operator::kNotEqual>, {"other"}},
    {"<", relation<Operator::kLess>, {"other"}},
    {"lt", relation<Operator::kLess>, {"other"}},
    {"lessthan", relation<Operator::kLess>, {"other"}},
    {"<=", relation<Operator::kLessOrEqual>, {"other"}},
    {"le", relation<Operator::kLessOrEqual>, {"other"}},
    {">", relation<Operator::kGreater>, {"other"}},
    {"gt", relation<Operator::kGreater>, {"other"}},
    {"greaterthan", relation<Operator::kGreater>, {"other"}},
    {">=", relation<Operator::kGreaterOrEqual>, {"other"}},
    {"ge", relation<Operator::kGreaterOrEqual>, {"other"}},
};

}  // namespace

std::span<const Builtin> tests() { return kTests; }

}  // namespace pagoda::jinja
