// What an alternative of a schema asks of each type of value, with the keywords of all its parts put together.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/schema.h"

namespace pagoda::grammar {

struct StringShape {
  bool fits(std::string_view string) const;

  const Automaton* text;  // shared by all strings that differ only in `max_characters`
  int max_characters;
};

struct ArrayShape {
  std::vector<Schemas> first_items;
  Schemas later_items;
  int min_items;
  int max_items;
};

// Only what an answer has reason to write: an object that declares properties gets no others, unless it asks for them.
struct ObjectShape {
  struct Property {
    std::string name;
    Schemas value;
    bool is_required;
  };

  struct Others {
    Automaton names;
    int max_characters;
    Schemas value;
  };

  std::vector<Property> properties;  // in the order that they are written
  std::vector<Others> others;        // which come after those
  bool may_be_empty;
  int max_properties;
};

// Throws Errors that name a keyword.
class Shapes {
 public:
  Shapes(Schema& schema, Budget& budget) : schema_(schema), budget_(budget) {}

  const Automaton& number(const Alternative& alternative, bool is_integer);
  StringShape string(const Alternative& alternative);
  ArrayShape array(const Alternative& alternative);
  ObjectShape object(const Alternative& alternative);

  // Whether a value of `enum` or `const` follows the other keywords too.
  bool admits(const Alternative& alternative, const Json& literal);

  // Throws unless no rival could match a value of this type, or this very value. Objects check their own.
  void check_rivals(const Alternative& alternative, unsigned types, const Json* literal);

 private:
  const Automaton& pattern(const Json& part, std::string_view keyword, const std::string& text);
  std::vector<StringShape> property_names(const Alternative& alternative);
  Schemas property_value(const Alternative& alternative, const std::string* name, const std::string* matched);
  void add_others(const Alternative& alternative, const std::vector<StringShape>& names, ObjectShape& object);
  bool tell_apart(const Alternative& rival, ObjectShape& object);
  bool never_agree(const Schemas& a, const Schemas& b);
  [[noreturn]] void refuse_overlap(const Alternative::Rival& rival) const;

  Schema& schema_;
  Budget& budget_;
  std::map<std::string, Automaton> automata_;  // by the keywords that made them
};

}  // namespace pagoda::grammar
