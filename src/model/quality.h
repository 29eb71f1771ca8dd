// What each cache type costs a model in accuracy, and gains in speed.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "model/model.h"

namespace pagoda {

// Put after the haystack, the question should be followed by the answer.
struct Needle {
  std::vector<TokenId> question;
  std::vector<TokenId> answer;
};

struct QualityTrial {
  std::vector<std::vector<TokenId>> passages;  // each is read from an empty cache, and its second half is scored
  std::vector<TokenId> haystack;
  std::vector<Needle> needles;

  // What the haystack leaves room for.
  static constexpr int kDecodeTokens = 32;
};

struct Quality {
  CacheTypes types;
  double perplexity = 0;
  double divergence = 0;                // the mean KL divergence from the first of the types, in nats
  double agreement = 0;                 // the share of tokens at which both find the same one likeliest
  int recalled = 0;                     // needles
  double decode_tokens_per_second = 0;  // after the haystack
};

// Calls `progress` with the share of the work that is done.
std::vector<Quality> measure_quality(const Model& model, std::span<const CacheTypes> types, const QualityTrial& trial,
                                     const std::function<void(double)>& progress);

}  // namespace pagoda
