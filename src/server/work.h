// How a request becomes work for the engine, and what refuses it on the way.
#pragma once

#include <vector>

#include "engine/engine.h"
#include "proto/reply.h"
#include "proto/request.h"
#include "server/caller.h"
#include "server/catalogue.h"
#include "text/reply_parser.h"

namespace pagoda {

// For one prompt.
struct PromptWork {
  Generation generation;
  ReplyParser parser;  // each choice takes a copy
  Delta echo;          // what each choice starts with; its scores have their tokens, but no logprobs yet
};

// Slow, as it renders, tokenises and compiles schemas. Throws an ApiError for what the model cannot take.
std::vector<PromptWork> prepare_work(const Request& request, const Catalogue::Entry& entry, const Caller& caller);

// The field that holds the request's prompts.
const char* prompt_field(const Request& request);

// A character counts where it begins.
int count_characters(std::string_view bytes);

}  // namespace pagoda
