// What a chat template knows of tools and reasoning, found by rendering sample conversations.
#pragma once

#include "text/chat_template.h"
#include "text/reply/syntax.h"

namespace pagoda::reply {

struct Habits {
  const CallSyntax* calls = &hermes();
  const ReasoningSyntax* reasoning = nullptr;

  // What the template does not do itself is written into the messages.
  bool lists_tools = false;
  bool replays_calls = false;
  bool takes_system_message = true;

  const char* tools_variable = "tools";
  bool needs_text_arguments = false;
  bool needs_one_call_a_message = false;
  bool needs_answer_to_results = false;     // before the user speaks again
  bool needs_whole_tools = false;           // with a description and parameters
  bool needs_reasoning_or_content = false;  // beside a call, and not both
};

Habits find_habits(const ChatTemplate& chat_template);

}  // namespace pagoda::reply
