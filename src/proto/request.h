// What a client asks for, whichever dialect it speaks.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "base/json.h"
#include "base/sampling.h"

namespace pagoda {

struct Conversation {
  std::shared_ptr<const Json> variables;  // for the chat template
};

// Special tokens that are spelled in it are parsed.
struct RawText {
  std::string text;
  bool add_bos = true;
  bool add_suffix = false;  // what the tokenizer puts after a text, which is for texts that nothing continues
};

using Prompt = std::variant<Conversation, RawText, std::vector<TokenId>>;

// What is left out takes the model's default.
struct SamplingWishes {
  std::vector<LogitBias> logit_bias;
  std::optional<float> repetition_penalty, presence_penalty, frequency_penalty, temperature, top_p, min_p;
  std::optional<int> top_k, top_logprobs;

  Sampling over(const Sampling& defaults) const {
    return {.logit_bias = logit_bias,
            .repetition_penalty = repetition_penalty.value_or(defaults.repetition_penalty),
            .presence_penalty = presence_penalty.value_or(defaults.presence_penalty),
            .frequency_penalty = frequency_penalty.value_or(defaults.frequency_penalty),
            .temperature = temperature.value_or(defaults.temperature),
            .top_k = top_k.value_or(defaults.top_k),
            .top_p = top_p.value_or(defaults.top_p),
            .min_p = min_p.value_or(defaults.min_p),
            .top_logprobs = top_logprobs};
  }
};

// A function that the model may call. The chat template learns of it through the conversation's `tools`.
struct Tool {
  std::string name;
  std::shared_ptr<const Json> parameters;  // a JSON schema; never null
  bool strict = false;                     // the arguments must follow it, even in a call that the model chose to make
};

enum class ToolChoice { kAuto, kNone, kRequired };

// What an answer may hold, after any reasoning.
struct AnswerRules {
  std::vector<Tool> tools;  // only those that may be called: a request that names a function keeps just that one
  ToolChoice tool_choice = ToolChoice::kAuto;
  bool parallel_calls = true;
  std::shared_ptr<const Json> schema;  // if set, the content is JSON that follows it
};

struct Request {
  std::string model;  // empty if the client names none
  std::vector<Prompt> prompts;
  int choices_per_prompt = 1;

  std::optional<int> max_tokens;  // none: to the end of the context
  bool context_may_cut = false;   // `max_tokens` need not fit the context, as the reply can say which ended it
  int min_tokens = 0;
  bool ignore_eos = false;
  std::vector<std::string> stop_strings;
  std::vector<TokenId> stop_tokens;

  AnswerRules rules;
  SamplingWishes sampling;
  std::optional<uint64_t> seed;

  bool echo = false;              // each answer starts with its prompt
  bool embeds = false;            // each prompt gets its embedding instead of an answer
  std::optional<int> dimensions;  // of an embedding, if not all
  bool background = false;        // takes only what others leave

  bool stream = false;
  bool usage_at_end = false;
  bool usage_in_every_event = false;

  size_t choice_count() const { return prompts.size() * choices_per_prompt; }
};

}  // namespace pagoda
