#include "text/jinja/access.h"
#include "text/jinja/interpreter.h"

namespace pagoda::jinja {

using Kind = Expression::Kind;

void Interpreter::descend() {
  context_.step();
  if (++depth_ > kMaxRunDepth) throw Error("the template recurses more than {} levels deep", kMaxRunDepth);
}

Value Interpreter::evaluate(const Expression& node) {
  descend();
  const Value value = evaluate_unguarded(node);
  --depth_;
  return value;
}

Value Interpreter::evaluate_unguarded(const Expression& node) {
  const std::vector<Expression>& operands = node.operands;
  switch (node.kind) {
    case Kind::kConstant:
      return node.constant;
    case Kind::kString:
      return std::string_view(node.text);
    case Kind::kVariable:
      return look_up(node.text);
    case Kind::kCaptured:
      return captured_;
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      return evaluate_collection(node);
    case Kind::kCall:
    case Kind::kBuiltin:
      return evaluate_call(node);
    case Kind::kNot:
      return !evaluate(operands[0]).is_true();
    case Kind::kAnd:
    case Kind::kOr: {
      const Value left = evaluate(operands[0]);
      return left.is_true() == (node.kind == Kind::kOr) ? left : evaluate(operands[1]);
    }
    case Kind::kConditional:
      return evaluate(operands[evaluate(operands[1]).is_true() ? 0 : 2]);
    case Kind::kComparison:
      return evaluate_comparison(node);
    default:
      return evaluate_operands_first(node);
  }
}

Value Interpreter::evaluate_collection(const Expression& node) {
  Values items;
  items.reserve(node.operands.size());
  for (const Expression& operand : node.operands) items.push_back(evaluate(operand));
  if (node.kind != Kind::kDict) {
    return make_list(context_, items, node.kind == Kind::kList ? List::Kind::kList : List::Kind::kTuple);
  }
  Dict* dict = make_dict(context_);
  for (size_t i = 0; i < items.size(); i += 2) dict->set(items[i], items[i + 1]);
  return dict;
}

Value Interpreter::evaluate_operands_first(const Expression& node) {
  std::array<Value, 4> values;
  for (size_t i = 0; i < node.operands.size(); ++i) values[i] = evaluate(node.operands[i]);
  line_ = node.line;
  switch (node.kind) {
    case Kind::kAttribute:
      return get_attribute(context_, values[0], node.text);
    case Kind::kItem:
      return get_item(context_, values[0], values[1]);
    case Kind::kSlice:
      return get_slice(context_, values[0], values[1], values[2], values[3]);
    case Kind::kSigned:
      if (!values[0].is_number()) values[0].fail("a number");
      return operate(context_, Operator::kMultiply, values[0], node.constant);
    default:
      return operate(context_, node.operators[0], values[0], values[1]);
  }
}

Value Interpreter::evaluate_comparison(const Expression& node) {
  Value left = evaluate(node.operands[0]);
  for (size_t i = 0; i < node.operators.size(); ++i) {
    const Value right = evaluate(node.operands[i + 1]);
    line_ = node.line;
    if (!operate(context_, node.operators[i], left, right).is_true()) return false;
    left = right;
  }
  return true;
}

Value Interpreter::evaluate_call(const Expression& node) {
  const Value first = evaluate(node.operands[0]);
  std::vector<Value> positional;
  std::vector<Keyword> keywords;
  auto operand = node.operands.begin() + 1;
  while (operand != node.operands.end() - std::ssize(node.keywords)) positional.push_back(evaluate(*operand++));
  keywords.reserve(node.keywords.size());
  for (const std::string& name : node.keywords) keywords.push_back({name, evaluate(*operand++)});
  const Arguments arguments{positional, keywords};

  line_ = node.line;
  if (node.builtin) return invoke(context_, *node.builtin, first, arguments);
  if (first.is<const Macro*>()) return call_macro(*first.get<const Macro*>(), arguments);
  if (first.is<Function>()) {
    const auto [builtin, subject] = first.get<Function>();
    return invoke(context_, *builtin, subject ? *subject : Value(), arguments);
  }
  if (!first.is_defined() && is_mutating_method(first.get<Undefined>().name)) {
    throw Error("'{}' is not allowed: a template cannot change a list or dict", first.get<Undefined>().name);
  }
  first.fail("a macro or function to call");
}

}  // namespace pagoda::jinja
