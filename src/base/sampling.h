// How the next token is chosen, and what was chosen.
#pragma once

#include <optional>
#include <vector>

#include "base/ids.h"

namespace pagoda {

struct LogitBias {
  TokenId token;
  float bias;
};

// Applied in this order: bias, penalties, temperature, top-k, top-p, min-p. The defaults change nothing.
struct Sampling {
  std::vector<LogitBias> logit_bias;
  float repetition_penalty = 1;  // on tokens of the prompt and the answer
  float presence_penalty = 0;    // on tokens of the answer
  float frequency_penalty = 0;   // on tokens of the answer
  float temperature = 1;         // 0 takes the likeliest token
  int top_k = 0;                 // 0 keeps all
  float top_p = 1;
  float min_p = 0;
  std::optional<int> top_logprobs;  // set to report the token's logprob, and this many likeliest tokens
};

// Logprobs are the model's own, before bias, penalties and temperature.
struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;
};

struct Sample {
  TokenId token = 0;
  float logprob = 0;              // only with `top_logprobs`
  std::vector<TokenLogprob> top;  // likeliest first
};

// Which of a prompt's final hidden states make its embedding.
enum class Pooling { kLast, kMean, kFirst };

enum class FinishReason { kStop, kLength };

}  // namespace pagoda
