// The request fields that OpenAI's chat and completions share, with the extensions that vLLM made common.
#pragma once

#include "proto/field.h"
#include "proto/request.h"

namespace pagoda {

// Everything but the prompts and the logprobs. Refuses the known fields that we cannot honour.
Request read_openai_options(const Field& body);

}  // namespace pagoda
