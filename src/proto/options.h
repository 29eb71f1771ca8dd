// The request fields that the dialects share, with the extensions that vLLM made common.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "proto/field.h"
#include "proto/request.h"

namespace pagoda {

// Where the dialects differ.
struct OptionRules {
  std::string_view max_tokens = "max_completion_tokens";  // a name that wins over `max_tokens`
  std::string_view stop = "stop";
  int least_tokens = 1;
  int most_choices = 1;
};

// Everything but the prompts, the answer's rules and the logprobs. Refuses the fields that no dialect can honour.
Request read_options(const Field& body, const OptionRules& rules);

// A string, token ids, or a list of up to `limit` of either.
std::vector<Prompt> read_raw_prompts(const Field& body, std::string_view name, size_t limit);

// A known field that would change the answer, so that ignoring it would mislead.
struct Unsupported {
  std::string_view name;
  std::string_view harmless = "[]";  // the values, as a JSON list, that ask for nothing
  std::string_view fix = "leave it out";
};

void refuse_unsupported(const Field& body, std::span<const Unsupported> fields);

}  // namespace pagoda
