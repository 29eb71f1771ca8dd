#include "proto/openai_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "proto/limits.h"

namespace pagoda {
namespace {

struct Unsupported {
  std::string_view name;
  std::string_view harmless = "[]";  // the values, as a JSON list, that ask for nothing
};

// Each would change the answer, so ignoring it would mislead.
constexpr Unsupported kUnsupported[] = {
    {"allowed_token_ids"},
    {"audio"},
    {"bad_words", "[[]]"},
    {"chat_template"},
    {"continue_final_message", "[false]"},
    {"documents", "[[]]"},
    {"echo", "[false]"},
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
    {"prompt_logprobs"},
    {"return_token_ids", "[false]"},
    {"return_tokens_as_token_ids", "[false]"},
    {"skip_special_tokens", "[true]"},
    {"store", "[false]"},
    {"structured_outputs"},
    {"suffix", R"([""])"},
    {"tool_choice", R"(["none", "auto"])"},
    {"tools", "[[]]"},
    {"truncate_prompt_tokens"},
    {"typical_p", "[1]"},
    {"use_beam_search", "[false]"},
    {"verbosity", R"(["medium"])"},
    {"web_search_options"},
};

void refuse_unsupported(const Field& body, int choices) {
  for (const auto& [name, harmless] : kUnsupported) {
    const Field field = body[name];
    if (!field) continue;
    const Json values = Json::parse(harmless);
    if (std::find(values.begin(), values.end(), field.json()) == values.end()) field.unsupported("leave it out");
  }
  if (const Field type = body["response_format"]["type"]; type.text_or("text") != "text") {
    type.unsupported("leave `response_format` out");
  }
  if (const Field best_of = body["best_of"]; best_of.integer(1) > choices) best_of.unsupported("use `n`");
}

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

// Where one thing has two names, the first wins.
Field either(const Field& body, std::string_view name, std::string_view other_name) {
  return body[name] ? body[name] : body[other_name];
}

SamplingWishes read_sampling(const Field& body) {
  constexpr float kLeastTemperature = 1e-5F;  // dividing logits by less could overflow
  SamplingWishes wishes{
      .logit_bias = read_logit_bias(body["logit_bias"]),
      .repetition_penalty = either(body, "repetition_penalty", "repeat_penalty").number(0.01, 100),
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
  for (const Field& stop : field&& field.json().is_string() ? std::vector{field} : field.items(kMaxStopStrings)) {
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

Request read_openai_options(const Field& body) {
  Request request{
      .model = body["model"].text_or(""),
      .choices_per_prompt = body["n"].integer(1, kMaxChoicesPerPrompt).value_or(1),
      .max_tokens = either(body, "max_completion_tokens", "max_tokens").integer(1),
      .ignore_eos = body["ignore_eos"].flag_or(false),
      .stop_strings = read_stop_strings(body["stop"]),
      .stop_tokens = read_stop_tokens(body["stop_token_ids"]),
      .sampling = read_sampling(body),
      .seed = read_seed(body["seed"]),
      .stream = body["stream"].flag_or(false),
      .usage_at_end = body["stream_options"]["include_usage"].flag_or(false),
      .usage_in_every_event = body["stream_options"]["continuous_usage_stats"].flag_or(false),
  };
  const int most_tokens = request.max_tokens.value_or(std::numeric_limits<int>::max());
  request.min_tokens = body["min_tokens"].integer(0, most_tokens).value_or(0);
  refuse_unsupported(body, request.choices_per_prompt);
  return request;
}

}  // namespace pagoda
