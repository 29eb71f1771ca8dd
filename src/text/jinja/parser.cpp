#include "text/jinja/parser.h"

#include <utility>

#include "text/jinja/expression_parser.h"

namespace pagoda::jinja {
namespace {

class Parser {
 public:
  Parser(std::span<const Token> tokens, int& line) : in_(tokens, line), expressions_(in_) {}

  // Stops at the name of the first of `ends`, or, if there are none, at the end of the template.
  Block block(std::initializer_list<std::string_view> ends) {
    Block statements;
    while (!in_.at(Token::Kind::kEnd)) {
      const Token& token = in_.take();
      if (token.kind == Token::Kind::kText) {
        statements.push_back({token.line, Output{{Expression::Kind::kString, token.line, 1, {}, token.text}}});
        continue;
      }
      if (token.kind == Token::Kind::kOutputStart) {
        statements.push_back({token.line, Output{expressions_.expressions()}});
      } else if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.at(end); })) {
        return statements;
      } else {
        statements.push_back({token.line, in_.nested([&] { return tag(); })});
      }
      in_.expect_tag_end();
    }
    if (ends.size() > 0) in_.fail(fmt::format("'{}'", *std::rbegin(ends)));
    return statements;
  }

 private:
  using Node = decltype(Statement::node);

  // From a statement's name to just before the end of its last tag.
  Node tag() {
    const std::string& name = in_.expect_name();
    if (name == "if") return conditional();
    if (name == "for") return loop();
    if (name == "set") return assignment();
    if (name == "macro") return macro();
    if (name == "with") return with();
    if (name == "filter") return Capture{{}, expressions_.filters(captured()), closed_body("endfilter")};
    if (name == "generation") return With{{}, closed_body("endgeneration")};
    if (name == "break" || name == "continue") {
      if (!in_loop_) throw Error("'{}' is outside a loop", name);
      return name == "break" ? Flow::kBreak : Flow::kContinue;
    }
    if (name.starts_with("end") || name == "else" || name == "elif") throw Error("'{}' matches no open block", name);
    throw Error("the tag '{}' is not supported", name);
  }

  Block body(std::initializer_list<std::string_view> ends) {
    in_.accept(":");
    in_.expect_tag_end();
    return block(ends);
  }

  Block closed_body(std::string_view end) {
    Block statements = body({end});
    in_.take();
    return statements;
  }

  Block else_body(std::string_view end) { return in_.take().text == "else" ? closed_body(end) : Block(); }

  Expression captured() const { return {Expression::Kind::kCaptured, in_.line()}; }

  If conditional() {
    If node;
    do {
      node.branches.push_back({expressions_.unconditional_expressions(), body({"elif", "else", "endif"})});
    } while (in_.accept("elif"));
    node.otherwise = else_body("endif");
    return node;
  }

  For loop() {
    For node{expressions_.targets()};
    in_.expect("in");
    node.items = expressions_.unconditional_expressions();
    if (in_.accept("if")) node.condition = expressions_.expression();
    if (in_.accept("recursive")) throw Error("a 'recursive' loop is not supported; use a macro");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.body = body({"else", "endfor"});
    in_loop_ = was_in_loop;
    node.otherwise = else_body("endfor");
    return node;
  }

  Node assignment() {
    Expression target = expressions_.targets();
    if (in_.accept("=")) return Set{std::move(target), expressions_.expressions()};
    Expression filters = in_.accept("|") ? expressions_.filters(captured()) : captured();
    return Capture{std::move(target), std::move(filters), closed_body("endset")};
  }

  With with() {
    With node;
    while (!in_.at(Token::Kind::kTagEnd)) {
      if (!node.variables.empty()) in_.expect(",");
      Expression target = expressions_.targets();
      in_.expect("=");
      node.variables.push_back({std::move(target), expressions_.expression()});
    }
    node.body = closed_body("endwith");
    return node;
  }

  MacroDefinition macro() {
    MacroDefinition node{in_.expect_name()};
    in_.expect("(");
    while (!in_.accept(")")) {
      node.parameters.push_back({in_.expect_name()});
      if (in_.accept("=")) node.parameters.back().fallback = expressions_.expression();
      if (!in_.at(")")) in_.expect(",");
    }
    const Token* first = in_.position();
    const bool was_in_loop = std::exchange(in_loop_, false);
    node.body = closed_body("endmacro");
    in_loop_ = was_in_loop;
    const auto uses = [&](std::string_view name) {
      const auto is_use = [&](const Token& token) { return token.kind == Token::Kind::kName && token.text == name; };
      return std::any_of(first, in_.position(), is_use) &&
             std::ranges::count(node.parameters, name, &MacroDefinition::Parameter::name) == 0;
    };
    node.uses_varargs = uses("varargs");
    node.uses_kwargs = uses("kwargs");
    return node;
  }

  TokenReader in_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source, int& line) { return Parser(tokenize(source, line), line).block({}); }

}  // namespace pagoda::jinja
