// Runs a parsed template: statements in statements.cpp, expressions in expressions.cpp.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

namespace pagoda::jinja {

// The variables set in the template, a macro call, a block or one pass of a loop.
struct Scope {
  std::shared_ptr<Scope> parent;
  std::vector<Keyword> variables;
};

struct Macro {
  const MacroDefinition* definition;
  size_t scope;  // the one it was defined in, as an index into the interpreter's `macro_scopes_`
};

// Good for one run.
class Interpreter {
 public:
  // `line` follows the progress, so that it locates an Error.
  Interpreter(Context& context, const Dict& globals, int& line) : context_(context), globals_(globals), line_(line) {}

  std::string run(const Block& program);

 private:
  class InScope;

  Flow execute(const Block& block);
  Flow execute(const Output& node);
  Flow execute(const If& node);
  Flow execute(const For& node);
  Flow execute(const Set& node);
  Flow execute(const Capture& node);
  Flow execute(const With& node);
  Flow execute(const MacroDefinition& node);
  static Flow execute(Flow flow) { return flow; }

  void assign(const Expression& target, const Value& value);
  void define(std::string_view name, const Value& value);
  Value look_up(std::string_view name);
  Value call_macro(const Macro& macro, const Arguments& arguments);
  void bind_surplus(const MacroDefinition& macro, const Arguments& arguments);
  std::string_view take_output(size_t start);

  Value evaluate(const Expression& node);
  Value evaluate_unguarded(const Expression& node);
  Value evaluate_collection(const Expression& node);
  Value evaluate_operands_first(const Expression& node);
  Value evaluate_comparison(const Expression& node);
  Value evaluate_call(const Expression& node);

  // Counts a step and a level of depth. The caller gives the level back.
  void descend();

  Context& context_;
  const Dict& globals_;
  int& line_;
  int depth_ = 0;
  std::shared_ptr<Scope> scope_;
  std::vector<std::shared_ptr<Scope>> macro_scopes_;
  std::string_view captured_;
  std::string out_;
};

}  // namespace pagoda::jinja
