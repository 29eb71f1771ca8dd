#include "proto/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "proto/limits.h"

namespace pagoda {
namespace {

constexpr Unsupported kUnsupported[] = {
    {"allowed_token_ids"},
    {"audio"},
    {"bad_words", "[[]]"},
    {"chat_template"},
    {"continue_final_message", "[false]"},
    {"documents", "[[]]"},
    {"function_call", R"(["none", "auto"])"},
    {"functions", "[[]]"},
    {"grammar", R"([""])"},
    {"guided_choice"},
    {"guided_grammar"},
    {"guided_json"},
    {"guided_regex"},
    {"include_stop_str_in_output", "[false]"},
    {"json_schema"},
    {"length_penalty", "[1]"},
    {"mirostat", "[0]"},
    {"modalities", R"([["text"]])"},
    {"moderation"},
    {"prompt_logprobs"},
    {"return_token_ids", "[false]"},
    {"return_tokens_as_token_ids", "[false]"},
    {"skip_special_tokens", "[true]"},
    {"store", "[false]"},
    {"structured_outputs"},
    {"suffix", R"([""])"},
    {"truncate_prompt_tokens"},
    {"typical_p", "[1]"},
    {"use_beam_search", "[false]"},
    {"verbosity", R"(["medium"])"},
    {"web_search_options"},
};

std::vector<LogitBias> read_logit_bias(const Field& field) {
  std::vector<LogitBias> biases;
  for (const auto& [key, bias] : field.members()) {
    TokenId token = 0;
    const auto [end, status] = std::from_chars(key.begin(), key.end(), token);
    if (status != std::errc() || end != key.end()) bias.unsupported("the keys of `logit_bias` are token ids");
    biases.push_back({token, bias.number(-100, 100).value_or(0)});
  }
  return biases;
}

SamplingWishes read_sampling(const Field& body) {
  constexpr float kLeastTemperature = 1e-5F;  // dividing logits by less could overflow
  SamplingWishes wishes{
      .logit_bias = read_logit_bias(body["logit_bias"]),
      .repetition_penalty = body.either("repetition_penalty", "repeat_penalty").number(0.01, 100),
      .presence_penalty = body["presence_penalty"].number(-2, 2),
      .frequency_penalty = body["frequency_penalty"].number(-2, 2),
      .temperature = body["temperature"].number(0, 100),
      .top_p = body["top_p"].number(0, 1),
      .min_p = body["min_p"].number(0, 1),
      .top_k = body["top_k"].integer(-1),
  };
  if (wishes.temperature && *wishes.temperature < kLeastTemperature) wishes.temperature = 0;
  if (wishes.top_k == -1) wishes.top_k = 0;
  return wishes;
}

// -1 asks for a random one, as in llama.cpp and vLLM.
std::optional<uint64_t> read_seed(const Field& field) {
  if (!field) return std::nullopt;
  const Json& seed = field.json();
  if (seed.is_number_unsigned()) return seed.get<uint64_t>();
  const int64_t value = seed.is_number_integer() ? seed.get<int64_t>() : *field.integer(-1);
  return value == -1 ? std::nullopt : std::optional<uint64_t>(value);
}

std::vector<std::string> read_stop_strings(const Field& field) {
  std::vector<std::string> stops;
  for (const Field& stop : field.is_text() ? std::vector{field} : field.items(kMaxStopStrings)) {
    if (stop.text().size() > kMaxStopBytes) stop.must_be(fmt::format("at most {} bytes long", kMaxStopBytes));
    if (!stop.text().empty()) stops.push_back(stop.text());
  }
  return stops;
}

std::vector<TokenId> read_stop_tokens(const Field& field) {
  std::vector<TokenId> tokens = field.token_ids();
  if (tokens.size() > kMaxStopTokens) field.must_be(fmt::format("a list of at most {} items", kMaxStopTokens));
  return tokens;
}

}  // namespace

void refuse_unsupported(const Field& body, std::span<const Unsupported> fields) {
  for (const auto& [name, harmless, fix] : fields) {
    const Field field = body[name];
    if (!field) continue;
    const Json values = Json::parse(harmless);
    if (std::find(values.begin(), values.end(), field.json()) == values.end()) field.unsupported(fix);
  }
}

Request read_options(const Field& body, const OptionRules& rules) {
  Request request{
      .model = body["model"].text_or(""),
      .choices_per_prompt = body["n"].integer(1, rules.most_choices).value_or(1),
      .max_tokens = body.either(rules.max_tokens, "max_tokens").integer(rules.least_tokens),
      .ignore_eos = body["ignore_eos"].flag_or(false),
      .stop_strings = read_stop_strings(body[rules.stop]),
      .stop_tokens = read_stop_tokens(body["stop_token_ids"]),
      .sampling = read_sampling(body),
      .seed = read_seed(body["seed"]),
      .background = body["service_tier"].text_or("") == "flex",
      .stream = body["stream"].flag_or(false),
      .usage_at_end = body["stream_options"]["include_usage"].flag_or(false),
      .usage_in_every_event = body["stream_options"]["continuous_usage_stats"].flag_or(false),
  };
  const int most_tokens = request.max_tokens.value_or(std::numeric_limits<int>::max());
  request.min_tokens = body["min_tokens"].integer(0, most_tokens).value_or(0);
  refuse_unsupported(body, kUnsupported);
  if (body["best_of"].integer(1) > request.choices_per_prompt) body["best_of"].unsupported("use `n`");
  return request;
}

std::vector<Prompt> read_raw_prompts(const Field& body, std::string_view name, size_t limit) {
  const bool add_bos = body["add_special_tokens"].flag_or(true);
  const Field field = body[name];
  const bool is_batch = field.is_list() && !field.json().empty() && !field.json().front().is_number();
  std::vector<Prompt> prompts;
  for (const Field& prompt : is_batch ? field.items(limit) : std::vector{field}) {
    if (!prompt.is_text() && !prompt.is_list()) prompt.must_be("a string or a list of token ids");
    prompts.push_back(prompt.is_text() ? Prompt(RawText{prompt.text(), add_bos}) : prompt.token_ids());
  }
  return prompts;
}

}  // namespace pagoda
