#include "kernels/reference/reference_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace pagoda {
namespace {

// The `count` likeliest tokens, with their logprobs among themselves.
std::vector<TokenLogprob> likeliest(std::span<const float> logits, double temperature, size_t count) {
  std::vector<TokenLogprob> tokens;
  for (const float logit : logits) tokens.push_back({static_cast<TokenId>(tokens.size()), logit});
  std::ranges::stable_sort(tokens, std::greater(), &TokenLogprob::logprob);
  tokens.resize(std::min(count, tokens.size()));
  const double max = tokens[0].logprob;
  double total = 0;
  for (const TokenLogprob& token : tokens) total += std::exp((token.logprob - max) / temperature);
  for (TokenLogprob& token : tokens)
    token.logprob = static_cast<float>((token.logprob - max) / temperature - std::log(total));
  return tokens;
}

std::vector<float> adjusted(std::span<const float> logits, const Draw& draw) {
  const Sampling& sampling = *draw.sampling;
  std::vector<float> out(logits.begin(), logits.end());
  for (const auto& [token, bias] : sampling.logit_bias) out[token] += bias;
  for (TokenId token = 0; token < std::ssize(out); ++token) {
    const auto count = static_cast<float>(std::ranges::count(draw.answer, token));
    if (count > 0 || std::ranges::count(draw.prompt, token) > 0) {
      out[token] *= out[token] > 0 ? 1 / sampling.repetition_penalty : sampling.repetition_penalty;
    }
    if (count > 0) out[token] -= sampling.presence_penalty + count * sampling.frequency_penalty;
    if (!allows(draw.allowed, token)) out[token] = -std::numeric_limits<float>::infinity();
  }
  for (const TokenId token : draw.banned) out[token] = -std::numeric_limits<float>::infinity();
  return out;
}

TokenId choose(std::span<const float> logits, const Draw& draw) {
  const Sampling& sampling = *draw.sampling;
  if (sampling.temperature == 0) return likeliest(logits, 1, 1)[0].token;
  const auto tokens = likeliest(logits, sampling.temperature, sampling.top_k > 0 ? sampling.top_k : logits.size());
  double kept = 0;
  for (const TokenLogprob& token : tokens) {
    if (kept >= sampling.top_p || std::exp(token.logprob - tokens[0].logprob) < sampling.min_p) break;
    kept += std::exp(token.logprob);
  }
  double remaining = draw.random * kept;
  for (const TokenLogprob& token : tokens) {
    remaining -= std::exp(token.logprob);
    if (remaining < 0) return token.token;
  }
  return tokens[0].token;
}

}  // namespace

Sample reference_sample(std::span<const float> logits, const Draw& draw) {
  Sample sample{.token = draw.given ? *draw.given : choose(adjusted(logits, draw), draw)};
  if (draw.sampling->top_logprobs) {
    sample.top = likeliest(logits, 1, logits.size());
    sample.logprob = std::ranges::find(sample.top, sample.token, &TokenLogprob::token)->logprob;
    sample.top.resize(std::min<size_t>(*draw.sampling->top_logprobs, logits.size()));
  }
  return sample;
}

}  // namespace pagoda
