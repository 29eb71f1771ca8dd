#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/diagnose.h"
#include "formats/model_files.h"
#include "text/jinja/template.h"
#include "text/jinja/unicode.h"

namespace pagoda {
namespace {

using jinja::Context;
using jinja::Dict;
using jinja::Value;
using Spellings = std::map<std::string_view, std::string>;  // of special tokens, by the name of their variable

struct Source {
  std::string text;
  std::string origin;
};

std::optional<Source> source_in_gguf(const ModelFiles& files, const std::string& name) {
  const std::string key = name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name;
  const auto* text = files.gguf()->find<std::string_view>(key);
  if (!text || text->empty()) return std::nullopt;
  return Source{std::string(*text), fmt::format("{} ({})", files.path().string(), key)};
}

std::optional<Source> source_in_config(const ModelFiles& files, const std::string& name) {
  const std::string path = files.path() / "tokenizer_config.json";
  Json config = files.read_json("tokenizer_config.json");
  Json& entries = config["chat_template"];
  if (entries.is_null() || entries == Json("")) return std::nullopt;
  if (entries.is_string()) entries = Json::array({{{"name", "default"}, {"template", entries}}});
  for (Json& entry : entries) {
    if (!entry.is_object() || !entry["name"].is_string() || !entry["template"].is_string()) {
      throw Error("{}: chat_template must be a string, or a list of objects with a name and a template", path);
    }
    if (entry["name"] == name) return Source{entry["template"], fmt::format("{} (chat_template)", path)};
  }
  if (name == "default") throw Error("{}: chat_template has no entry named default; add one", path);
  return std::nullopt;
}

// As in `transformers`, template files hide all the templates in tokenizer_config.json.
std::optional<Source> find_source(const ModelFiles& files, const std::string& name) {
  if (files.gguf()) return source_in_gguf(files, name);
  std::filesystem::path file = files.path() / "chat_template.jinja";
  if (!std::filesystem::exists(file)) return source_in_config(files, name);
  if (name != "default") file = files.path() / "additional_chat_templates" / (name + ".jinja");
  if (!std::filesystem::exists(file)) return std::nullopt;
  return Source{read_downloaded_text(file), file};
}

// The special tokens that `transformers` names to a template, besides the two that the tokenizer knows.
Spellings read_minor_tokens(const ModelFiles& files, const Tokenizer& tokenizer) {
  constexpr std::array<std::array<const char*, 2>, 5> kNames{{{"unk_token", "unknown"},
                                                              {"pad_token", "padding"},
                                                              {"sep_token", "seperator"},  // as GGUF spells it
                                                              {"cls_token", "cls"},
                                                              {"mask_token", "mask"}}};
  Spellings spellings;
  Json config = files.gguf() ? Json::object() : files.read_json("tokenizer_config.json");
  for (const auto& [variable, gguf_name] : kNames) {
    const Json& token = config[variable].is_object() ? config[variable]["content"] : config[variable];
    if (token.is_string()) spellings[variable] = token.get<std::string>();
    if (!files.gguf()) continue;
    const auto id = files.gguf()->get_or<int64_t>(fmt::format("tokenizer.ggml.{}_token_id", gguf_name), -1);
    if (id >= 0 && id < tokenizer.size()) spellings[variable] = tokenizer.bytes(static_cast<TokenId>(id));
  }
  return spellings;
}

// As `transformers` does: nulls are left out, and reasoning goes under both names that templates look for.
Value prepare_message(Context& context, const Value& message) {
  if (!message.dict()) return message;
  const Value* reasoning = nullptr;
  for (const char* name : {"reasoning", "thinking", "reasoning_content"}) {
    if (const Value* value = message.dict()->find(name); value && !value->is<jinja::None>()) reasoning = value;
  }
  Dict* prepared = jinja::make_dict(context);
  if (reasoning) prepared->set("thinking", *reasoning);
  for (const auto& [key, value] : message.dict()->entries()) {
    if (!value.is<jinja::None>()) prepared->set(key, value);
  }
  if (reasoning) prepared->set("reasoning_content", *reasoning);
  return prepared;
}

Value prepare_messages(Context& context, const jinja::List& messages) {
  jinja::Values prepared;
  prepared.reserve(messages.size);
  for (int64_t i = 0; i < messages.size; ++i) prepared.push_back(prepare_message(context, messages[i]));
  return jinja::make_list(context, prepared);
}

}  // namespace

struct ChatTemplate::Parts {
  std::string render_shielded(const Json& variables) const;

  const Tokenizer& tokenizer;
  std::string source;
  jinja::Template plain;
  std::optional<jinja::Template> with_tools;
  Spellings special_tokens;
};

std::string ChatTemplate::Parts::render_shielded(const Json& variables) const {
  PAGODA_CHECK(variables.is_object());
  Context context([this](std::string_view text) { return tokenizer.shield(text); });
  Dict globals(context);
  globals.set("tools", jinja::None{});
  globals.set("documents", jinja::None{});
  globals.set("add_generation_prompt", false);
  for (const auto& [name, value] : jinja::from_json(context, variables).dict()->entries()) {
    const bool is_messages = value.list() && jinja::equal(context, name, "messages");
    globals.set(name, is_messages ? prepare_messages(context, *value.list()) : value);
  }
  for (const auto& [name, spelling] : special_tokens) globals.set(name, std::string_view(spelling));
  const bool use_tools = with_tools && !globals.find("tools")->is<jinja::None>();
  return (use_tools ? *with_tools : plain).render(context, globals);
}

std::optional<ChatTemplate> ChatTemplate::of_model(const ModelFiles& files, const Tokenizer& tokenizer) {
  const std::optional<Source> source = find_source(files, "default");
  if (!source) return std::nullopt;
  ChatTemplate result(source->text, source->origin, tokenizer);
  if (const auto tools = find_source(files, "tool_use")) result.parts_->with_tools.emplace(tools->text, tools->origin);
  result.parts_->special_tokens.merge(read_minor_tokens(files, tokenizer));
  return result;
}

ChatTemplate::ChatTemplate(std::string_view source, std::string origin, const Tokenizer& tokenizer)
    : parts_(std::make_unique<Parts>(Parts{tokenizer, std::string(source), {source, std::move(origin)}})) {
  if (tokenizer.bos()) parts_->special_tokens["bos_token"] = tokenizer.bytes(*tokenizer.bos());
  if (tokenizer.eos()) parts_->special_tokens["eos_token"] = tokenizer.bytes(*tokenizer.eos());
}

ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

std::vector<TokenId> ChatTemplate::encode(const Json& variables) const {
  const Tokenizer& tokenizer = parts_->tokenizer;
  const std::string text = parts_->render_shielded(variables);
  // Some templates let white space slip out before their BOS.
  const std::optional<TokenId> bos = tokenizer.bos();
  const bool has_bos = bos && jinja::strip(text, jinja::Side::kLeft).starts_with(tokenizer.bytes(*bos));
  std::vector<TokenId> tokens = tokenizer.encode(text, !has_bos);
  const auto after_bos = std::ranges::find_if(tokens, [&](TokenId token) { return token != bos; });
  if (after_bos != tokens.begin()) tokens.erase(tokens.begin() + 1, after_bos);
  return tokens;
}

std::string_view ChatTemplate::source() const { return parts_->source; }

std::string ChatTemplate::render(const Json& variables) const {
  return jinja::without_barriers(parts_->render_shielded(variables));
}

}  // namespace pagoda
