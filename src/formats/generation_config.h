// What a model's makers say about generating with it.
#pragma once

#include <vector>

#include "base/sampling.h"
#include "formats/model_files.h"

namespace pagoda {

struct GenerationConfig {
  Sampling sampling;                // for the fields that a request leaves out
  std::vector<TokenId> end_tokens;  // the tokenizer may know more
};

GenerationConfig read_generation_config(const ModelFiles& files);

}  // namespace pagoda
