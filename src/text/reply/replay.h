// Puts a conversation's tools, calls and results as one chat template needs them.
#pragma once

#include "base/json.h"
#include "text/reply/habits.h"

namespace pagoda::reply {

bool involves_tools(const Json& variables);

// `variables` has OpenAI's messages, with content as a string and a call's arguments as an object where they parse.
void adapt_to_template(Json& variables, const Habits& habits);

}  // namespace pagoda::reply
