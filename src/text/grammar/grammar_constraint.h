// Holds an answer to a grammar.
#pragma once

#include <memory>

#include "base/constraint.h"
#include "text/grammar/token_index.h"

namespace pagoda::grammar {

// The grammar has been pruned. After a token that it did not allow, the answer can only end.
std::unique_ptr<Constraint> make_constraint(std::shared_ptr<const Grammar> grammar,
                                            std::shared_ptr<const TokenIndex> tokens);

}  // namespace pagoda::grammar
