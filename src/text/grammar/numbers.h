// The JSON numbers that keep within bounds, as an automaton over their text.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "text/grammar/automaton.h"

namespace pagoda::grammar {

struct Decimal {
  static Decimal of(const Json& number);
  std::string text() const;

  bool is_negative = false;
  std::string whole;     // at least one digit
  std::string fraction;  // without trailing zeros
};

struct NumberRules {
  struct Bound {
    Decimal value;
    int side;  // 1 if numbers must lie above it, and -1 if below
    bool is_exclusive;
  };

  void add_bound(const Json& number, int side, bool is_exclusive);

  bool is_integer = false;  // set before any bound is added
  std::vector<Bound> bounds;
  std::vector<Decimal> divisors;
};

// Only a number without bounds or divisors may have an exponent.
Automaton number_automaton(const NumberRules& rules, Budget& budget);

}  // namespace pagoda::grammar
