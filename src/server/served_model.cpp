#include "server/served_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <span>

#include "proto/api_error.h"

namespace pagoda {
namespace {

void check_token(const ServedModel& model, TokenId token, const char* field) {
  if (token >= 0 && token < model.token_count) return;
  throw ApiError({.code = "invalid_value", .param = field},
                 "`{}` has the token id {}, but this model's ids run from 0 to {}.", field, token,
                 model.token_count - 1);
}

std::vector<TokenId> render(const ServedModel& model, const Conversation& conversation) {
  if (!model.chat_template) {
    throw ApiError({.code = "no_chat_template", .param = "messages"},
                   "This model cannot chat: {}. Start the server with --chat-template FILE, or use /v1/completions.",
                   model.chat_obstacle);
  }
  try {
    return model.chat_template->encode(*conversation.variables);
  } catch (const Error& error) {
    throw ApiError({.code = "chat_template_error", .param = "messages"},
                   "The chat template refused the conversation: {}", error.what());
  }
}

std::vector<TokenId> tokenise(const ServedModel& model, const Prompt& prompt) {
  if (const auto* conversation = std::get_if<Conversation>(&prompt)) return render(model, *conversation);
  if (const auto* raw = std::get_if<RawText>(&prompt)) return model.tokenizer.encode(raw->text, raw->add_bos);
  return std::get<std::vector<TokenId>>(prompt);
}

// Gateways match on the first words and on the code.
void check_length(const ServedModel& model, int64_t prompt_tokens, int64_t answer_tokens, const char* field) {
  if (prompt_tokens == 0)
    throw ApiError({.code = "invalid_value", .param = field}, "The prompt is empty; send some text.");
  if (prompt_tokens + answer_tokens <= model.context_tokens) return;
  throw ApiError({.code = "context_length_exceeded", .param = field},
                 "This model's maximum context length is {} tokens. However, you requested {} tokens ({} in the "
                 "prompt, {} for the completion). Shorten the prompt or lower `max_tokens`.",
                 model.context_tokens, prompt_tokens + answer_tokens, prompt_tokens, answer_tokens);
}

std::vector<TokenId> end_tokens(const ServedModel& model, const Request& request) {
  std::vector<TokenId> tokens = request.stop_tokens;
  for (const TokenId token : tokens) check_token(model, token, "stop_token_ids");
  if (request.ignore_eos) return tokens;
  for (const auto known : {std::span(model.defaults.end_tokens), model.tokenizer.end_tokens()}) {
    std::ranges::copy_if(known, std::back_inserter(tokens),
                         [&](TokenId id) { return id >= 0 && id < model.token_count; });
  }
  return tokens;
}

uint64_t random_seed() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>()(random);
}

}  // namespace

void ServedModel::check_name(std::string_view name) const {
  if (std::ranges::find(names, name) != names.end()) return;
  throw ApiError({404, "model_not_found", "model"}, "The model `{}` does not exist. This server has `{}`.",
                 abridge(name), fmt::join(names, "`, `"));
}

std::vector<Generation> ServedModel::prepare(const Request& request) const {
  for (const LogitBias& bias : request.sampling.logit_bias) check_token(*this, bias.token, "logit_bias");
  const Generation common{.choices = request.choices_per_prompt,
                          .min_tokens = request.min_tokens,
                          .end_tokens = end_tokens(*this, request),
                          .sampling = request.sampling.over(defaults.sampling)};
  std::vector<Generation> generations;
  for (const Prompt& prompt : request.prompts) {
    const char* field = std::holds_alternative<Conversation>(prompt) ? "messages" : "prompt";
    Generation& generation = generations.emplace_back(common);
    generation.prompt = tokenise(*this, prompt);
    const int64_t length = std::ssize(generation.prompt);
    check_length(*this, length, request.max_tokens.value_or(std::max(request.min_tokens, 1)), field);
    for (const TokenId token : generation.prompt) check_token(*this, token, field);
    generation.max_tokens = request.max_tokens.value_or(context_tokens - static_cast<int>(length));
    generation.seed = request.seed ? *request.seed : random_seed();
  }
  return generations;
}

}  // namespace pagoda
