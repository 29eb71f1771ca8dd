// A tokenizer as data: what both file formats are read into.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "text/bpe/added_tokens.h"
#include "text/bpe/merger.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pre_tokenizer.h"

namespace pagoda {
class GgufMetadata;
class ModelFiles;
}  // namespace pagoda

namespace pagoda::bpe {

struct Definition {
  // In the order in which a text meets them.
  std::vector<AddedToken> added_tokens;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  MergeRules rules;

  std::vector<TokenId> prefix;  // what goes before a text
  std::vector<TokenId> suffix;  // and after it
  std::vector<TokenId> unused;  // fillers, which stand for no text
  bool pads_first_word = false;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> end_tokens;
};

// Their errors name the field, and leave the file to the caller.
Definition read_gguf(const GgufMetadata& metadata);
Definition read_tokenizer_json(std::string_view text);

// Sets `bos`, `eos` and `end_tokens` from the small files beside tokenizer.json.
void read_token_roles(const ModelFiles& files, Definition& definition);

}  // namespace pagoda::bpe
