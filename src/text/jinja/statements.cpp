#include <utility>

#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace pagoda::jinja {
namespace {

constexpr size_t kVariablesPerStep = 8;

Value* find_variable(Context& context, Scope& scope, std::string_view name) {
  context.step(scope.variables.size() / kVariablesPerStep);
  const auto found = std::ranges::find(scope.variables, name, &Keyword::name);
  return found == scope.variables.end() ? nullptr : &found->value;
}

}  // namespace

// Makes a new scope the current one for as long as it lives.
class Interpreter::InScope {
 public:
  InScope(Interpreter& interpreter, std::shared_ptr<Scope> parent)
      : current_(interpreter.scope_), outer_(std::exchange(current_, std::make_shared<Scope>())) {
    current_->parent = std::move(parent);
  }
  InScope(const InScope&) = delete;
  InScope& operator=(const InScope&) = delete;
  ~InScope() { current_ = std::move(outer_); }

 private:
  std::shared_ptr<Scope>& current_;
  std::shared_ptr<Scope> outer_;
};

std::string Interpreter::run(const Block& program) {
  const InScope top(*this, nullptr);
  execute(program);
  return std::move(out_);
}

Flow Interpreter::execute(const Block& block) {
  descend();
  Flow flow = Flow::kNext;
  for (auto statement = block.begin(); statement != block.end() && flow == Flow::kNext; ++statement) {
    line_ = statement->line;
    context_.step();
    flow = std::visit([this](const auto& node) { return this->execute(node); }, statement->node);
  }
  --depth_;
  return flow;
}

Flow Interpreter::execute(const Output& node) {
  write_str(out_, evaluate(node.value));
  return Flow::kNext;
}

Flow Interpreter::execute(const If& node) {
  for (const If::Branch& branch : node.branches) {
    if (evaluate(branch.condition).is_true()) return execute(branch.body);
  }
  return node.otherwise.empty() ? Flow::kNext : execute(node.otherwise);
}

Flow Interpreter::execute(const For& node) {
  const std::shared_ptr<Scope> outer = scope_;
  const Loop::Condition condition = [&](const Value& item) {
    const InScope scope(*this, outer);
    assign(node.target, item);
    return evaluate(*node.condition).is_true();
  };
  const List items = elements(context_, evaluate(node.items));
  Loop* loop = context_.make<Loop>(context_, items, node.condition ? &condition : nullptr);
  // As in Jinja2, `else` runs unless some pass reaches the end of the body.
  bool completed_a_pass = false;
  for (Flow flow = Flow::kNext; flow != Flow::kBreak && loop->advance();) {
    const InScope scope(*this, outer);
    define("loop", loop);
    assign(node.target, loop->item());
    flow = execute(node.body);
    completed_a_pass |= flow == Flow::kNext;
  }
  loop->finish();
  if (completed_a_pass) return Flow::kNext;
  const InScope scope(*this, outer);
  return execute(node.otherwise);
}

Flow Interpreter::execute(const Set& node) {
  assign(node.target, evaluate(node.value));
  return Flow::kNext;
}

Flow Interpreter::execute(const Capture& node) {
  Value result;
  {
    const InScope scope(*this, scope_);
    const size_t start = out_.size();
    const Flow flow = execute(node.body);
    captured_ = take_output(start);
    if (flow != Flow::kNext) return flow;
    result = evaluate(node.filters);
  }
  if (node.target) {
    assign(*node.target, result);
  } else {
    write_str(out_, result);
  }
  return Flow::kNext;
}

Flow Interpreter::execute(const With& node) {
  Values values;
  values.reserve(node.variables.size());
  for (const Set& variable : node.variables) values.push_back(evaluate(variable.value));
  const InScope scope(*this, scope_);
  for (size_t i = 0; i < values.size(); ++i) assign(node.variables[i].target, values[i]);
  return execute(node.body);
}

Flow Interpreter::execute(const MacroDefinition& node) {
  define(node.name, context_.make<Macro>(&node, macro_scopes_.size()));
  macro_scopes_.push_back(scope_);
  for (const Scope* kept = scope_.get(); kept; kept = kept->parent.get()) {
    context_.charge(sizeof(Scope) + kept->variables.capacity() * sizeof(Keyword));
  }
  return Flow::kNext;
}

void Interpreter::assign(const Expression& target, const Value& value) {
  if (target.kind == Expression::Kind::kVariable) return define(target.text, value);
  if (target.kind == Expression::Kind::kAttribute) {
    const Value owner = evaluate(target.operands[0]);
    if (!owner.is<Namespace>()) owner.fail("a namespace to assign to");
    return owner.get<Namespace>().attributes->set(std::string_view(target.text), value);
  }
  const List items = elements(context_, value);
  if (items.size != std::ssize(target.operands)) {
    throw Error("cannot unpack {} values into {} names", items.size, target.operands.size());
  }
  context_.step(items.size);
  for (int64_t i = 0; i < items.size; ++i) assign(target.operands[i], items[i]);
}

void Interpreter::define(std::string_view name, const Value& value) {
  if (Value* variable = find_variable(context_, *scope_, name)) {
    *variable = value;
  } else {
    scope_->variables.reserve(kVariablesPerStep);
    scope_->variables.push_back({name, value});
  }
}

Value Interpreter::look_up(std::string_view name) {
  for (Scope* scope = scope_.get(); scope; scope = scope->parent.get()) {
    if (const Value* variable = find_variable(context_, *scope, name)) return *variable;
    context_.step();
  }
  if (const Value* global = globals_.find(name)) return *global;
  if (const Builtin* function = find_function(name)) return Function{function, nullptr};
  return Undefined{name};
}

Value Interpreter::call_macro(const Macro& macro, const Arguments& arguments) {
  const MacroDefinition& definition = *macro.definition;
  const InScope scope(*this, macro_scopes_[macro.scope]);
  context_.step(definition.parameters.size() * (1 + arguments.keywords.size()));
  bind_surplus(definition, arguments);
  for (size_t i = 0; i < definition.parameters.size(); ++i) {
    const auto& [name, fallback] = definition.parameters[i];
    const auto keyword = std::ranges::find(arguments.keywords, name, &Keyword::name);
    if (i < arguments.positional.size()) {
      define(name, arguments.positional[i]);
    } else if (keyword != arguments.keywords.end()) {
      define(name, keyword->value);
    } else {
      define(name, fallback ? evaluate(*fallback) : Undefined{name});
    }
  }
  const size_t start = out_.size();
  execute(definition.body);
  return take_output(start);
}

// Arguments that no parameter takes go to `varargs` and `kwargs`, if the macro uses those.
void Interpreter::bind_surplus(const MacroDefinition& macro, const Arguments& arguments) {
  const size_t taken = std::min(macro.parameters.size(), arguments.positional.size());
  if (macro.uses_varargs) {
    define("varargs", make_list(context_, arguments.positional.subspan(taken), List::Kind::kTuple));
  } else if (taken < arguments.positional.size()) {
    throw Error("too many arguments for the macro '{}': {}", macro.name, arguments.positional.size());
  }
  Dict* kwargs = macro.uses_kwargs ? make_dict(context_) : nullptr;
  const auto unfilled = std::span(macro.parameters).subspan(taken);
  for (const Keyword& keyword : arguments.keywords) {
    if (std::ranges::count(unfilled, keyword.name, &MacroDefinition::Parameter::name) > 0) continue;
    if (!kwargs) throw Error("the macro '{}' has no place for the argument '{}'", macro.name, keyword.name);
    kwargs->set(keyword.name, keyword.value);
  }
  if (kwargs) define("kwargs", kwargs);
}

std::string_view Interpreter::take_output(size_t start) {
  const std::string_view text = context_.store(std::string_view(out_).substr(start));
  out_.resize(start);
  return text;
}

}  // namespace pagoda::jinja
