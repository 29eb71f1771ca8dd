// Compiles a JSON Schema into the rules of a grammar.
#pragma once

#include "base/json.h"
#include "text/grammar/grammar.h"
#include "text/grammar/schema.h"

namespace pagoda::grammar {

// Reads a JSON value that follows the schema and has one of the types, from `from` to `to`. Throws an Error that
// names the keyword, if one cannot be enforced.
void add_json(Grammar& grammar, StateId from, const Json& schema, unsigned types, StateId to);

}  // namespace pagoda::grammar
