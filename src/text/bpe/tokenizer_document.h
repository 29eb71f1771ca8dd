// Parses tokenizer.json, nearly all of which is the vocabulary and the merges, without making a tree of those two.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "text/bpe/merger.h"

namespace pagoda::bpe {

// Puts `model.vocab` and `model.merges` into `rules`, and returns the rest. Throws Error.
nlohmann::json parse_tokenizer_document(std::string_view text, MergeRules& rules);

}  // namespace pagoda::bpe
