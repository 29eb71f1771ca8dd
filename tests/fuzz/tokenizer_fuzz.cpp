// The input is a GGUF file, or a JSON object with a tokenizer's files by name, or else a tokenizer.json as it stands.

#include <nlohmann/json.hpp>

#include "formats/model_files.h"
#include "fuzz/chat_models.h"
#include "fuzz/fuzz.h"
#include "support/files.h"
#include "text/reply_format.h"

namespace pagoda::fuzz {
namespace {

std::filesystem::path write_files(const test::ScratchDir& folder, std::string_view input) {
  if (input.starts_with("GGUF")) return folder.write("vocab.gguf", input);
  const auto files = Json::parse(input, nullptr, false);
  if (!files.contains("tokenizer.json")) folder.write("tokenizer.json", input);
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"}) {
    if (files.contains(name)) folder.write(name, files[name].dump());
  }
  return folder.path();
}

}  // namespace

void try_input(std::string_view input) {
  const test::ScratchDir folder;
  const ModelFiles files(write_files(folder, input));
  const Tokenizer tokenizer(files);
  std::string text = " It's 1234  Ünï\u0301code,\r\n\t東京 🙂 <s> ";
  for (const TokenId id : {0, 1, tokenizer.size() - 2, tokenizer.size() - 1})
    text += spell(tokenizer, std::array{std::max(id, 0)});
  text += tokenizer.bytes(tokenizer.eos().value_or(0));
  may_refuse([&] { spell(tokenizer, tokenizer.encode(text, true)); });
  may_refuse([&] { spell(tokenizer, tokenizer.encode(tokenizer.shield(text), false)); });
  const std::optional<ChatTemplate> chat_template = ChatTemplate::of_model(files, tokenizer);
  ReplyFormat(tokenizer, chat_template ? &*chat_template : nullptr, tokenizer.size(), {}).description();
}

}  // namespace pagoda::fuzz
