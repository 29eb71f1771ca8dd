// The grammar of a whole answer: free reasoning, and then the content or the calls that the request allows.
#pragma once

#include "proto/request.h"
#include "text/grammar/grammar.h"
#include "text/reply/reader.h"

namespace pagoda::reply {

// Whether anything that the model might write would break the rules.
bool needs_grammar(const Markup& markup, const AnswerRules& rules);

// Pruned. Throws an Error that names the schema and the keyword, if one cannot be enforced.
grammar::Grammar build_grammar(const Markup& markup, const AnswerRules& rules, Opening opening);

}  // namespace pagoda::reply
