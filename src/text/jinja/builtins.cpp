#include "text/jinja/builtins.h"

#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace pagoda::jinja {
namespace {

Value get(const Call& call) {
  const Value* found = call.subject.dict()->find(call.required(0));
  return found ? *found : call.optional(1);
}

template <List::Kind kKind>
Value view(const Call& call) {
  return view_of(call.context, *call.subject.dict(), kKind);
}

Value count(const Call& call) {
  const List& list = *call.subject.list();
  int64_t matches = 0;
  for (int64_t i = 0; i < list.size; ++i) matches += equal(call.context, list[i], call.required(0));
  return matches;
}

Value index(const Call& call) {
  const List& list = *call.subject.list();
  for (int64_t i = 0; i < list.size; ++i) {
    if (equal(call.context, list[i], call.required(0))) return i;
  }
  throw Error("index: the value is not in the list");
}

Value cycle(const Call& call) {
  const std::span<const Value> choices = call.arguments.positional;
  if (choices.empty()) throw Error("cycle needs at least one argument");
  return choices[call.subject.get<Loop*>()->index() % choices.size()];
}

Value copy(const Call& call) { return call.subject; }

constexpr Builtin kDictMethods[] = {
    {"copy", copy},
    {"get", get, {"key", "default"}},
    {"items", view<List::Kind::kItems>},
    {"keys", view<List::Kind::kKeys>},
    {"values", view<List::Kind::kValues>},
};
constexpr Builtin kListMethods[] = {{"copy", copy}, {"count", count, {"value"}}, {"index", index, {"value"}}};
constexpr Builtin kLoopMethods[] = {{"cycle", cycle, {"*"}}};

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

const Value* find_argument(const Call& call, size_t index) {
  if (index < call.arguments.positional.size()) return &call.arguments.positional[index];
  const auto found = std::ranges::find(call.arguments.keywords, call.builtin.parameters[index], &Keyword::name);
  return found == call.arguments.keywords.end() ? nullptr : &found->value;
}

bool takes_anything(const Builtin& builtin) { return builtin.parameters[0] == "*"; }

}  // namespace

Value Call::required(size_t index) const {
  if (const Value* value = find_argument(*this, index)) return *value;
  throw Error("{} needs at least {} argument{}", builtin.name, index + 1, index ? "s" : "");
}

Value Call::optional(size_t index, const Value& fallback) const {
  const Value* value = find_argument(*this, index);
  return value ? *value : fallback;
}

Dict* Call::add_keywords(Dict* dict) const {
  for (const Keyword& keyword : arguments.keywords) dict->set(keyword.name, keyword.value);
  return dict;
}

std::string_view Call::text() const { return to_string(context, subject); }

Value Call::like_subject(std::string_view result) const {
  return subject.is<Markup>() ? Value(Markup{result}) : result;
}

const Builtin& filter_named(std::string_view name) {
  if (const Builtin* filter = find_in(value_filters(), name)) return *filter;
  if (const Builtin* filter = find_in(list_filters(), name)) return *filter;
  throw Error("the filter '{}' is not supported", name);
}

const Builtin& test_named(std::string_view name) {
  if (const Builtin* test = find_in(tests(), name)) return *test;
  throw Error("the test '{}' is not supported", name);
}

void check_method_name(std::string_view name) {
  const bool known = find_in(string_methods(), name) || find_in(kDictMethods, name) || find_in(kListMethods, name) ||
                     find_in(kLoopMethods, name) || is_mutating_method(name);
  if (!known) throw Error("the method '{}' is not supported", name);
}

void check_keyword(const Builtin& builtin, std::string_view name) {
  if (takes_anything(builtin) || std::ranges::count(builtin.parameters, name) > 0) return;
  throw Error("the argument '{}' of {} is not supported", name, builtin.name);
}

const Builtin* find_function(std::string_view name) { return find_in(functions(), name); }

const Builtin* find_method(const Value& subject, std::string_view name) {
  if (subject.dict()) return find_in(kDictMethods, name);
  if (subject.is_string()) return find_in(string_methods(), name);
  if (subject.list() && subject.list()->is_sequence()) return find_in(kListMethods, name);
  return subject.is<Loop*>() ? find_in(kLoopMethods, name) : nullptr;
}

bool is_mutating_method(std::string_view name) {
  constexpr std::array kNames{"append", "clear",   "extend",     "insert", "pop",   "popitem",
                              "remove", "reverse", "setdefault", "sort",   "update"};
  return std::ranges::count(kNames, name) > 0;
}

Value invoke(Context& context, const Builtin& builtin, const Value& subject, const Arguments& arguments) {
  const size_t count = arguments.positional.size();
  const bool has_room = count == 0 || (count <= builtin.parameters.size() && !builtin.parameters[count - 1].empty());
  if (!has_room && !takes_anything(builtin)) throw Error("too many arguments for {}: {}", builtin.name, count);
  for (const Keyword& keyword : arguments.keywords) check_keyword(builtin, keyword.name);
  context.step();
  return builtin.run({context, builtin, subject, arguments});
}

}  // namespace pagoda::jinja
