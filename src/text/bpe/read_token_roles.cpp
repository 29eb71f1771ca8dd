// Finds which tokens begin and end a text, which tokenizer.json does not say.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/model_files.h"
#include "text/bpe/definition.h"

namespace pagoda::bpe {
namespace {

struct Settings {
  std::string path;
  Json json;
};

std::optional<TokenId> find_token(const Definition& definition, std::string_view text) {
  const auto added = std::ranges::find(definition.added_tokens, text, &AddedToken::text);
  return added != definition.added_tokens.end() ? added->id : definition.rules.vocabulary.find(text);
}

// The value is the token's spelling, or an object that has it as `content`.
std::optional<TokenId> find_named(const Settings& settings, const std::string& key, const Definition& definition) {
  const auto entry = settings.json.find(key);
  if (entry == settings.json.end() || entry->is_null()) return std::nullopt;
  const Json& name = entry->contains("content") ? entry->at("content") : *entry;
  if (name.is_string()) {
    if (name.get_ref<const std::string&>().empty()) return std::nullopt;
    if (const auto id = find_token(definition, name.get_ref<const std::string&>())) return id;
  }
  throw Error("{}: {} is {:.80}, which is not a token of tokenizer.json", settings.path, key, name.dump(-1, ' ', true));
}

std::optional<TokenId> find_numbered(const Json& config, const std::string& key, const Definition& definition) {
  const auto entry = config.find(key);
  if (entry == config.end() || !entry->is_number_unsigned()) return std::nullopt;
  const auto added = std::ranges::find(definition.added_tokens, entry->get<int64_t>(), &AddedToken::id);
  return added != definition.added_tokens.end() ? std::optional(added->id) : std::nullopt;
}

}  // namespace

void read_token_roles(const ModelFiles& files, Definition& definition) {
  const auto read = [&](std::string_view name) { return Settings{files.path() / name, files.read_json(name)}; };
  const std::array<Settings, 2> named{read("tokenizer_config.json"), read("special_tokens_map.json")};
  const auto find_role = [&](const std::string& key) -> std::optional<TokenId> {
    for (const Settings& settings : named) {
      if (settings.json.contains(key)) return find_named(settings, key, definition);
    }
    return find_numbered(files.read_json("config.json"), key + "_id", definition);
  };
  definition.bos = find_role("bos_token");
  definition.eos = find_role("eos_token");
  if (!definition.bos && !definition.prefix.empty()) definition.bos = definition.prefix.front();
  if (definition.eos) definition.end_tokens = {*definition.eos};
}

}  // namespace pagoda::bpe
