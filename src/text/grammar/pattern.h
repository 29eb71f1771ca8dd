// Regular expressions, and the string formats that stand for one, as automata.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/automaton.h"

namespace pagoda::grammar {

// The strings in which the pattern matches anywhere, as JSON Schema has it. Throws as `parse_pattern` does.
Automaton search_pattern(std::string_view pattern, Budget& budget);

// The strings that it matches whole.
Automaton match_pattern(std::string_view pattern, Budget& budget);

// To be matched whole. Every match is valid in the format, but rare spellings are left out.
std::optional<std::string> pattern_of_format(std::string_view format);

}  // namespace pagoda::grammar
