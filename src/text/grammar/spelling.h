// Puts an automaton over characters into a grammar over bytes.
#pragma once

#include <vector>

#include "text/grammar/grammar.h"

namespace pagoda::grammar {

// Reads a match in UTF-8, from `from` to `to`.
void add_automaton(Grammar& grammar, StateId from, const Automaton& automaton, StateId to);

// A state for each of the automaton's, between which characters are read in UTF-8. They have hops, so any edges
// that the caller adds must be for bytes that no slice has.
std::vector<StateId> add_free_text(Grammar& grammar, const Automaton& automaton);

// A rule for a JSON string that holds a match, from after its opening quote to after its closing one.
StateId add_string_rule(Grammar& grammar, const Automaton& automaton, int max_characters);

}  // namespace pagoda::grammar
