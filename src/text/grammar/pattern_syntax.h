// Parses a regular expression in the dialect of JSON Schema, which is JavaScript's.
#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"

namespace pagoda::grammar {

struct PatternNode {
  enum class Kind { kSet, kSequence, kChoice, kRepeat, kStart, kAhead, kNotAhead };
  static constexpr int kForever = std::numeric_limits<int>::max();

  Kind kind = Kind::kSequence;
  std::vector<Range> set;  // in order, and apart
  std::vector<PatternNode> children;
  int min = 0;
  int max = 0;
};

// Throws an Error that names the construct, for one that is wrong or that no automaton can follow.
PatternNode parse_pattern(std::string_view pattern, Budget& budget);

}  // namespace pagoda::grammar
