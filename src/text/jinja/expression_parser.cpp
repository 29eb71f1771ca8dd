#include "text/jinja/expression_parser.h"

#include <charconv>

#include "text/jinja/builtins.h"

namespace pagoda::jinja {
namespace {

using enum Operator;

// A chain such as `a + b + c` deepens the tree without deepening the parser's recursion.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  TokenReader::check_depth(parent.height);
  parent.operands.push_back(std::move(operand));
}

template <class Number>
Number parse_number(const std::string& text) {
  Number number{};
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    throw Error("the number {} does not fit in 64 bits", text);
  }
  return number;
}

// Checks the keywords, and the name of the filter or test that `map`, `select` and their like are told to use.
void check_arguments(const Expression& call) {
  for (const std::string& keyword : call.keywords) check_keyword(*call.builtin, keyword);
  const std::string_view name = call.builtin->name;
  const size_t position = name.ends_with("attr") ? 2 : 1;
  if (position >= call.operands.size() - call.keywords.size()) return;
  const Expression& argument = call.operands[position];
  if (argument.kind != Expression::Kind::kString) return;
  if (name == "map") filter_named(argument.text);
  if (name.starts_with("select") || name.starts_with("reject")) test_named(argument.text);
}

}  // namespace

template <class... Operands>
Expression ExpressionParser::make(Kind kind, Operands... operands) const {
  Expression node{kind, in_.line()};
  (add_operand(node, std::move(operands)), ...);
  return node;
}

Expression ExpressionParser::constant(const Value& value) const { return {.line = in_.line(), .constant = value}; }

std::optional<Operator> ExpressionParser::accept_operator(std::initializer_list<Operator> choices) {
  for (const Operator op : choices) {
    if (op == kNotIn ? in_.at("in", 1) && in_.accept("not") && in_.accept("in") : in_.accept(spelling(op))) return op;
  }
  return std::nullopt;
}

Expression ExpressionParser::tuple_of(Rule item) {
  Expression first = (this->*item)();
  if (!in_.at(",")) return first;
  Expression tuple = make(Kind::kTuple, std::move(first));
  while (in_.accept(",") && !in_.at(Token::Kind::kTagEnd) && !in_.at(")") && !in_.at("in")) {
    add_operand(tuple, (this->*item)());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  if (in_.accept("(")) {
    Expression tuple = in_.nested([&] { return targets(); });
    in_.expect(")");
    return tuple;
  }
  Expression variable = name();
  if (variable.kind != Kind::kVariable) throw Error("cannot assign to a constant");
  if (!in_.accept(".")) return variable;
  Expression field = make(Kind::kAttribute, std::move(variable));
  field.text = in_.expect_name();
  return field;
}

Expression ExpressionParser::expression() {
  return in_.nested([&] {
    Expression value = disjunction();
    while (in_.accept("if")) {
      value = make(Kind::kConditional, std::move(value), disjunction());
      add_operand(value, in_.accept("else") ? expression() : constant(Undefined{}));
    }
    return value;
  });
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (in_.accept("or")) left = make(Kind::kOr, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (in_.accept("and")) left = make(Kind::kAnd, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  return in_.accept("not") ? make(Kind::kNot, in_.nested([&] { return negation(); })) : comparison();
}

Expression ExpressionParser::comparison() {
  Expression chain = make(Kind::kComparison, sum());
  while (auto op = accept_operator({kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual, kIn, kNotIn})) {
    chain.operators.push_back(*op);
    add_operand(chain, sum());
  }
  return std::move(chain.operators.empty() ? chain.operands[0] : chain);
}

Expression ExpressionParser::arithmetic(std::initializer_list<Operator> operators, Rule operand) {
  Expression left = (this->*operand)();
  while (const std::optional<Operator> op = accept_operator(operators)) {
    left = make(Kind::kArithmetic, std::move(left), (this->*operand)());
    left.operators = {*op};
  }
  return left;
}

Expression ExpressionParser::sum() { return arithmetic({kAdd, kSubtract}, &ExpressionParser::concatenation); }
Expression ExpressionParser::concatenation() { return arithmetic({kConcatenate}, &ExpressionParser::product); }
Expression ExpressionParser::product() {
  return arithmetic({kMultiply, kDivide, kFloorDivide, kModulo}, &ExpressionParser::power);
}
Expression ExpressionParser::power() { return arithmetic({kPower}, &ExpressionParser::filtered); }

Expression ExpressionParser::filtered() {
  Expression value = signed_operand();
  while (in_.at("|") || in_.at("is")) {
    value = in_.take().text == "|" ? filters(std::move(value)) : test(std::move(value));
  }
  return value;
}

Expression ExpressionParser::signed_operand() {
  if (!in_.at("-") && !in_.at("+")) return postfix(primary());
  const int sign = in_.take().text == "-" ? -1 : 1;
  Expression value = make(Kind::kSigned, in_.nested([&] { return signed_operand(); }));
  value.constant = sign;
  return value;
}

Expression ExpressionParser::filters(Expression subject) {
  do {
    subject = make(Kind::kBuiltin, std::move(subject));
    subject.builtin = &filter_named(in_.expect_name());
    if (in_.accept("(")) arguments(subject);
    check_arguments(subject);
  } while (in_.accept("|"));
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = in_.accept("not");
  Expression node = make(Kind::kBuiltin, std::move(subject));
  node.builtin = &test_named(in_.expect_name());
  const bool at_name = in_.at(Token::Kind::kName) && !in_.at("else") && !in_.at("or") && !in_.at("and");
  const bool at_literal = in_.at(Token::Kind::kString) || in_.at(Token::Kind::kInteger) || in_.at(Token::Kind::kFloat);
  if (in_.accept("(")) {
    arguments(node);
  } else if (at_name || at_literal || in_.at("[") || in_.at("{")) {
    add_operand(node, postfix(primary()));
  }
  check_arguments(node);
  if (negated) return make(Kind::kNot, std::move(node));
  return node;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (in_.accept(".")) {
      subject = attribute(std::move(subject));
    } else if (in_.accept("[")) {
      subject = subscript(std::move(subject));
    } else if (in_.accept("(")) {
      subject = call(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::attribute(Expression subject) {
  if (in_.at(Token::Kind::kInteger)) return make(Kind::kItem, std::move(subject), primary());
  Expression node = make(Kind::kAttribute, std::move(subject));
  node.text = in_.expect_name();
  return node;
}

Expression ExpressionParser::subscript(Expression subject) {
  if (in_.at("]")) in_.fail("an index");
  const auto bound = [&] { return in_.at(":") || in_.at("]") ? constant(None{}) : expression(); };
  Expression node = make(Kind::kItem, std::move(subject), bound());
  if (in_.accept(":")) {
    node.kind = Kind::kSlice;
    add_operand(node, bound());
    add_operand(node, in_.accept(":") ? bound() : constant(None{}));
  }
  in_.expect("]");
  return node;
}

Expression ExpressionParser::call(Expression callee) {
  if (callee.kind == Kind::kAttribute) check_method_name(callee.text);
  if (callee.kind == Kind::kVariable &&
      (callee.text == "cycler" || callee.text == "joiner" || callee.text == "lipsum")) {
    throw Error("the function '{}' is not supported", callee.text);
  }
  Expression node = make(Kind::kCall, std::move(callee));
  arguments(node);
  return node;
}

void ExpressionParser::arguments(Expression& call) {
  while (!in_.accept(")")) {
    if (in_.at("*") || in_.at("**")) throw Error("unpacking arguments with '{}' is not supported", in_.take().text);
    if (in_.at("=", 1)) {
      call.keywords.push_back(in_.expect_name());
      in_.take();
    } else if (!call.keywords.empty()) {
      in_.fail("a named argument");
    }
    add_operand(call, expression());
    if (!in_.at(")")) in_.expect(",");
  }
}

Expression ExpressionParser::primary() {
  if (in_.at(Token::Kind::kName)) return name();
  if (in_.at(Token::Kind::kInteger)) return constant(parse_number<int64_t>(in_.take().text));
  if (in_.at(Token::Kind::kFloat)) return constant(parse_number<double>(in_.take().text));
  if (in_.at(Token::Kind::kString)) {
    Expression string = make(Kind::kString);
    while (in_.at(Token::Kind::kString)) string.text += in_.take().text;
    return string;
  }
  if (in_.accept("[")) return collection(Kind::kList, "]");
  if (in_.accept("{")) return collection(Kind::kDict, "}");
  if (!in_.accept("(")) in_.fail("an expression");
  Expression inner = in_.at(")") ? make(Kind::kTuple) : expressions();
  in_.expect(")");
  return inner;
}

Expression ExpressionParser::name() {
  const std::string& text = in_.expect_name();
  if (text == "true" || text == "True") return constant(true);
  if (text == "false" || text == "False") return constant(false);
  if (text == "none" || text == "None") return constant(None{});
  return {.kind = Kind::kVariable, .line = in_.line(), .text = text};
}

Expression ExpressionParser::collection(Kind kind, std::string_view closer) {
  Expression node = make(kind);
  while (!in_.accept(closer)) {
    add_operand(node, expression());
    if (kind == Kind::kDict) {
      in_.expect(":");
      add_operand(node, expression());
    }
    if (!in_.at(closer)) in_.expect(",");
  }
  return node;
}

}  // namespace pagoda::jinja
