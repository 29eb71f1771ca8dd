#include "text/grammar/json_rules.h"

#include <algorithm>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>

#include "proto/api_error.h"
#include "text/grammar/shapes.h"
#include "text/grammar/spelling.h"

namespace pagoda::grammar {
namespace {

// Each alternative is one rule, which is written once however often it is called, and so may call itself.
class JsonRules {
 public:
  JsonRules(Grammar& grammar, const Json& root)
      : grammar_(grammar), schema_(root, grammar.budget()), shapes_(schema_, grammar.budget()) {}

  void add(StateId from, const Json& root, unsigned types, StateId to) {
    add_space_rule();
    add_value(from, {&root}, to, types);
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto& [key, start] = *unwritten_.front();
      write_rule(start, key.first, key.second);
    }
  }

 private:
  using Rules = std::map<std::pair<Alternative, unsigned>, StateId>;

  // One space, or a line break and an indent: enough for any usual layout, and no room to run away.
  void add_space_rule() {
    space_ = grammar_.add_state();
    grammar_[grammar_.add_text(space_, " ")].returns = true;
    StateId line = grammar_.add_text(space_, "\n");
    for (int indent = 0; indent < kMaxIndent; ++indent) {
      grammar_[line].returns = true;
      const StateId deeper = grammar_.add_state();
      for (const char blank : {' ', '\t'}) grammar_.add_edge(line, blank, deeper);
      line = deeper;
    }
    grammar_[line].returns = true;
  }

  StateId after_skip(StateId from) {
    const StateId to = grammar_.add_state();
    grammar_.add_skip(from, to);
    return to;
  }

  StateId after_space(StateId from) {
    const StateId to = after_skip(from);
    grammar_.add_call(from, space_, to);
    return to;
  }

  void add_close(StateId from, char bracket, StateId end) { grammar_.add_edge(after_space(from), bracket, end); }

  void add_value(StateId from, const Schemas& schemas, StateId to, unsigned types = kAllTypes) {
    for (Alternative& alternative : schema_.expand(schemas)) {
      const auto [rule, is_new] = rules_.try_emplace({std::move(alternative), types}, grammar_.size());
      if (is_new) {
        grammar_.add_state();
        unwritten_.push_back(&*rule);
      }
      grammar_.add_call(from, rule->second, to);
    }
  }

  StateId after_value(StateId from, const Schemas& schemas) {
    const StateId to = grammar_.add_state();
    add_value(from, schemas, to);
    return to;
  }

  void write_rule(StateId start, const Alternative& alternative, unsigned types) {
    const StateId end = grammar_.add_state();
    grammar_[end].returns = true;
    if (const std::optional<Schemas> literals = schema_.literals(alternative)) {
      for (const Json* literal : *literals) {
        if ((type_of(*literal) & types) == 0 || !shapes_.admits(alternative, *literal)) continue;
        shapes_.check_rivals(alternative, type_of(*literal), literal);
        grammar_[grammar_.add_text(start, literal->dump())].returns = true;
      }
      return;
    }
    types &= types == kAllTypes ? alternative.intended_types() : alternative.allowed_types();
    shapes_.check_rivals(alternative, types & ~kObject, nullptr);
    for (const auto& [type, word] : {std::pair(kNull, "null"), {kBoolean, "true"}, {kBoolean, "false"}}) {
      if (types & type) grammar_[grammar_.add_text(start, word)].returns = true;
    }
    if (types & kInteger) grammar_.add_skip(start, number_rule(shapes_.number(alternative, !(types & kFraction))));
    if (types & kString) grammar_.add_edge(start, '"', string_rule(shapes_.string(alternative)));
    if (types & kArray) add_array(start, shapes_.array(alternative), end);
    if (types & kObject) add_object(start, shapes_.object(alternative), end);
  }

  StateId number_rule(const Automaton& numbers) {
    const auto [rule, is_new] = scalar_rules_.try_emplace({&numbers, 0}, grammar_.size());
    if (is_new) {
      const StateId start = grammar_.add_state();
      const StateId end = grammar_.add_state();
      grammar_[end].returns = true;
      add_automaton(grammar_, start, numbers, end);
    }
    return rule->second;
  }

  StateId string_rule(const StringShape& shape) {
    const auto [rule, is_new] = scalar_rules_.try_emplace({shape.text, shape.max_characters});
    if (is_new) rule->second = add_string_rule(grammar_, *shape.text, shape.max_characters);
    return rule->second;
  }

  // The first items have states of their own, and the later ones are counted.
  void add_array(StateId start, const ArrayShape& array, StateId end) {
    if (array.min_items > array.max_items) return;
    StateId at = grammar_.add_text(start, "[");
    const int first_count = std::min(static_cast<int>(array.first_items.size()), array.max_items);
    for (int i = 0;; ++i) {
      if (i >= array.min_items) add_close(at, ']', end);
      if (i == array.max_items) return;
      if (i > 0) at = grammar_.add_text(at, ",");
      if (i == first_count) break;
      at = after_value(after_space(at), array.first_items[i]);
    }
    const StateId item = after_skip(at);
    const StateId after_item = after_value(after_space(item), array.later_items);
    const StateId enough = after_skip(after_item);
    grammar_.add_edge(after_item, ',', item);
    add_close(enough, ']', end);
    grammar_[item].counts_to = array.max_items == kUnbounded ? array.min_items - first_count : kUnbounded;
    grammar_[enough].min_count = array.min_items - first_count;
    if (array.max_items != kUnbounded) grammar_[item].max_count = array.max_items - first_count;
  }

  // Where a name may begin, after its opening quote, and how many required properties are still to come.
  struct Place {
    StateId names;
    int required;
  };

  // The count is of the properties written, and is kept only under `maxProperties`.
  StateId with_room(StateId from, const ObjectShape& object, int room, bool counts) {
    if (object.max_properties == kUnbounded) return from;
    const StateId to = after_skip(from);
    grammar_[to].counts_to = counts ? kUnbounded : 0;
    grammar_[to].max_count = object.max_properties - room;
    return to;
  }

  void add_next_name(StateId from, const ObjectShape& object, Place next) {
    grammar_.add_edge(after_space(with_room(from, object, std::max(next.required, 1), false)), '"', next.names);
  }

  // From after a name's closing quote.
  void add_member(StateId from, const ObjectShape& object, const Schemas& value, Place next, StateId end) {
    const StateId colon = grammar_.add_text(from, ":");
    const StateId spaced = after_skip(colon);
    grammar_.add_edge(colon, ' ', spaced);
    const StateId after = after_value(spaced, value);
    add_next_name(grammar_.add_text(after, ","), object, next);
    if (next.required == 0) add_close(after, '}', end);
  }

  // From the last property to the first, as each leads to those after it.
  void add_object(StateId start, const ObjectShape& object, StateId end) {
    Place next{grammar_.add_state(), 0};
    for (const auto& [names, max_characters, value] : object.others) {
      const StateId named = grammar_.add_state();
      const StateId rule = add_string_rule(grammar_, names, max_characters);
      grammar_.add_call(with_room(next.names, object, 0, true), rule, named);
      add_member(named, object, value, next, end);
    }
    for (size_t i = object.properties.size(); i > 0; --i) {
      const auto& [name, value, is_required] = object.properties[i - 1];
      const StateId names = grammar_.add_state();
      const std::string text = Json(name).dump().substr(1);
      add_member(grammar_.add_text(with_room(names, object, next.required, true), text), object, value, next, end);
      if (!is_required) grammar_.add_skip(names, next.names);
      next = {names, next.required + is_required};
    }
    const bool may_be_empty = object.may_be_empty && next.required == 0;
    if (object.max_properties < std::max<int>(next.required, !may_be_empty)) return;
    const StateId open = grammar_.add_text(start, "{");
    add_next_name(open, object, next);
    if (may_be_empty) add_close(open, '}', end);
  }

  Grammar& grammar_;
  Schema schema_;
  Shapes shapes_;
  StateId space_ = 0;
  Rules rules_;
  std::deque<const Rules::value_type*> unwritten_;
  std::map<std::pair<const Automaton*, int>, StateId> scalar_rules_;
};

}  // namespace

void add_json(Grammar& grammar, StateId from, const Json& schema, unsigned types, StateId to) {
  if (!schema.is_object() && !schema.is_boolean())
    throw Error("it must be an object (found {})", abridge(schema.dump()));
  JsonRules(grammar, schema).add(from, schema, types, to);
}

}  // namespace pagoda::grammar
