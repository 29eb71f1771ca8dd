// What the host hands to the sampling kernel, and gets back. See arguments.h.
#pragma once

#include "base/sampling.h"
#include "kernels/cuda/arguments.h"

namespace pagoda::cuda {

inline constexpr int kMaxTopLogprobs = 20;

struct Drawn {
  TokenId token;
  bool broken;  // the logits held a NaN or an infinity
  float logprob;
  TokenLogprob top[kMaxTopLogprobs];
};

// What changes one token's logit.
struct Adjustment {
  TokenId token = 0;
  float bias = 0;
  int occurrences = 0;  // 0 if it has not occurred, or else 1 plus its count in the answer
  bool banned = false;
  float original = 0;  // the kernel keeps the model's own logit here meanwhile
};

struct DrawSettings {
  float random;
  float temperature;
  int top_k;  // 0 keeps all
  float top_p;
  float min_p;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  int top_logprobs;  // -1 for no logprobs at all
  int pending_draw;  // the draw of the step before whose token the penalties have yet to count, or -1
  TokenId given;     // takes the place of a choice, unless it is -1
  int adjustment_count;
  Adjustment* adjustments;  // each token once, and room for one more if a draw is pending
  const uint32_t* allowed;  // a bit for every logit; none allows all
};

struct SampleArguments {
  Rows logits;
  const DrawSettings* draws;
  const Drawn* previous;
  Drawn* out;
  bool operator==(const SampleArguments&) const = default;
};

}  // namespace pagoda::cuda
