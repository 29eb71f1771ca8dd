// The input is a byte that chooses one of the golden tokenizers, and a text for it.

#include <algorithm>
#include <set>

#include "formats/model_files.h"
#include "fuzz/chat_models.h"
#include "fuzz/fuzz.h"
#include "support/files.h"

namespace pagoda::fuzz {
namespace {

std::vector<Tokenizer> golden_tokenizers() {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(test::golden("tokenizers"))) {
    if (entry.is_directory() || entry.path().extension() == ".gguf") paths.insert(entry.path());
  }
  std::vector<Tokenizer> tokenizers;
  tokenizers.reserve(paths.size());
  for (const std::filesystem::path& path : paths) tokenizers.emplace_back(ModelFiles(path));
  return tokenizers;
}

}  // namespace

void try_input(std::string_view input) {
  static const std::vector<Tokenizer> tokenizers = golden_tokenizers();
  if (input.empty()) return;
  const Tokenizer& tokenizer = tokenizers[static_cast<uint8_t>(input[0]) % tokenizers.size()];
  const std::string_view text = input.substr(1);
  spell(tokenizer, tokenizer.encode(text, true));
  for (const TokenId token : tokenizer.encode(tokenizer.shield(text), false)) {
    PAGODA_CHECK(token >= 0 && token < tokenizer.size());
    PAGODA_CHECK(!tokenizer.is_special(token) || tokenizer.bytes(token) == "<unk>");
  }
}

}  // namespace pagoda::fuzz
