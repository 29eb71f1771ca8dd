// The grammar of expressions, with Jinja2's order of precedence.
#pragma once

#include <initializer_list>

#include "text/jinja/syntax.h"
#include "text/jinja/token_reader.h"

namespace pagoda::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenReader& in) : in_(in) {}

  Expression expression();

  // Expressions with commas between them are a tuple, even without brackets.
  Expression expressions() { return tuple_of(&ExpressionParser::expression); }

  // The same, but an `if` that follows belongs to the statement.
  Expression unconditional_expressions() { return tuple_of(&ExpressionParser::disjunction); }

  // What can be assigned to.
  Expression targets() { return tuple_of(&ExpressionParser::target); }

  // `name(arguments) | name ...`, applied to `subject`.
  Expression filters(Expression subject);

 private:
  using Kind = Expression::Kind;
  using Rule = Expression (ExpressionParser::*)();

  template <class... Operands>
  Expression make(Kind kind, Operands... operands) const;
  Expression constant(const Value& value) const;
  std::optional<Operator> accept_operator(std::initializer_list<Operator> choices);

  Expression tuple_of(Rule item);
  Expression target();
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(std::initializer_list<Operator> operators, Rule operand);
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_operand();
  Expression test(Expression subject);
  Expression postfix(Expression subject);
  Expression attribute(Expression subject);
  Expression subscript(Expression subject);
  Expression call(Expression callee);
  void arguments(Expression& call);
  Expression primary();
  Expression name();
  Expression collection(Kind kind, std::string_view closer);

  TokenReader& in_;
};

}  // namespace pagoda::jinja
