#include "kernels/cpu/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace pagoda::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kLeastWeight = 1e-30F;  // anything lighter counts as impossible

// Most words of a mask allow all of their tokens or none.
void keep_allowed(std::span<float> logits, TokenMask mask) {
  for (size_t first = 0; first < logits.size(); first += 32) {
    const std::span<float> run = logits.subspan(first, std::min<size_t>(32, logits.size() - first));
    const uint32_t word = first / 32 < mask.size() ? mask[first / 32] : 0;
    if (word == 0) {
      std::ranges::fill(run, -kInfinity);
      continue;
    }
    for (uint32_t barred = ~word; barred != 0; barred &= barred - 1) {
      if (const size_t at = std::countr_zero(barred); at < run.size()) run[at] = -kInfinity;
    }
  }
}

}  // namespace

void Sampler::sample(std::span<const float> logits, const Draw& draw, Sample& out) {
  out.token = draw.given ? *draw.given : choose(adjust(logits, draw), draw);
  out.logprob = 0;
  out.top.clear();
  if (draw.sampling->top_logprobs) report_logprobs(logits, *draw.sampling->top_logprobs, out);
}

std::span<const float> Sampler::adjust(std::span<const float> logits, const Draw& draw) {
  const Sampling& sampling = *draw.sampling;
  const bool penalizes =
      sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
  if (!penalizes && sampling.logit_bias.empty() && draw.banned.empty() && draw.allowed.empty()) return logits;

  adjusted_.assign(logits.begin(), logits.end());
  const auto known = [&](TokenId token) { return static_cast<size_t>(token) < logits.size(); };
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (known(token)) adjusted_[token] += bias;
  }
  if (penalizes) {
    // A token's entry is 1 plus its count in the answer until it has had its penalty, which it gets once.
    occurrences_.resize(logits.size());
    for (const auto tokens : {draw.prompt, draw.answer}) {
      for (const TokenId token : tokens) {
        if (known(token)) occurrences_[token] = 1;
      }
    }
    for (const TokenId token : draw.answer) occurrences_[token] += 1;
    for (const auto tokens : {draw.prompt, draw.answer}) {
      for (const TokenId token : tokens) {
        if (!known(token) || occurrences_[token] == 0) continue;
        const int count = std::exchange(occurrences_[token], 0) - 1;
        float logit = adjusted_[token];
        logit = logit > 0 ? logit / sampling.repetition_penalty : logit * sampling.repetition_penalty;
        if (count > 0) logit -= sampling.presence_penalty + sampling.frequency_penalty * static_cast<float>(count);
        adjusted_[token] = std::clamp(logit, -kLargest, kLargest);
      }
    }
  }
  for (const TokenId token : draw.banned) {
    if (known(token)) adjusted_[token] = -kInfinity;
  }
  if (!draw.allowed.empty()) keep_allowed(adjusted_, draw.allowed);
  return adjusted_;
}

TokenId Sampler::choose(std::span<const float> logits, const Draw& draw) {
  const int top_k = draw.sampling->temperature == 0 ? 1 : draw.sampling->top_k;
  if (top_k <= 0 || top_k >= std::ssize(logits)) return draw_index(logits, draw);

  keep_likeliest(logits, top_k);
  if (candidates_.size() <= 1) return candidates_.empty() ? 0 : candidates_[0].token;
  candidate_logits_.clear();
  for (const Candidate& candidate : candidates_) candidate_logits_.push_back(candidate.logit);
  return candidates_[draw_index(candidate_logits_, draw)].token;
}

// One pass, in which the bar to entry rises and soon lets almost nothing through. Of equals, the lower id wins.
void Sampler::keep_likeliest(std::span<const float> logits, int count) {
  const auto likelier = [](const Candidate& a, const Candidate& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
  };
  const auto cut = [&] {
    std::nth_element(candidates_.begin(), candidates_.begin() + count - 1, candidates_.end(), likelier);
    candidates_.resize(count);
    return candidates_.back().logit;
  };
  candidates_.clear();
  float bar = -kInfinity;
  for (int at = 0; (at = kernels_.find_above(logits, at, bar)) < std::ssize(logits); ++at) {
    candidates_.push_back({logits[at], at});
    if (std::ssize(candidates_) >= 2 * count) bar = cut();
  }
  if (std::ssize(candidates_) > count) cut();
  std::ranges::sort(candidates_, likelier);
}

int Sampler::draw_index(std::span<const float> logits, const Draw& draw) {
  const Sampling& sampling = *draw.sampling;
  weights_.resize(logits.size());
  const float scale = std::min(1 / sampling.temperature, 1e30F);
  kernels_.exponentiate(logits, kernels_.maximum(logits), scale, weights_.data());
  const float floor = std::max({kLeastWeight, sampling.min_p, sampling.top_p < 1 ? nucleus_floor(sampling.top_p) : 0});

  // Skips whole runs by their sums, then goes token by token.
  constexpr int kRun = 1024;
  const int size = static_cast<int>(weights_.size());
  const auto run_weight = [&](int first) {
    return kernels_.sum_from(std::span(weights_).subspan(first, std::min(kRun, size - first)), floor);
  };
  double remaining = 0;
  for (int first = 0; first < size; first += kRun) remaining += run_weight(first);
  remaining *= draw.random;
  int run = 0;
  for (int first = 0; first < size; first += kRun) {
    const float weight = run_weight(first);
    if (weight > 0) run = first;
    if (remaining < weight) break;
    remaining -= weight;
  }
  int chosen = run;
  for (int at = run; at < std::min(size, run + kRun) && remaining >= 0; ++at) {
    if (weights_[at] < floor) continue;
    chosen = at;
    remaining -= weights_[at];
  }
  return chosen;
}

// The highest weight at which the tokens that reach it still hold `top_p` of the total. Positive floats are ordered
// like their bits, so this bisects those.
float Sampler::nucleus_floor(float top_p) const {
  const float wanted = top_p * kernels_.sum_from(weights_, 0);
  uint32_t enough = 0;
  uint32_t too_high = std::bit_cast<uint32_t>(1.0F) + 1;
  while (too_high - enough > 1) {
    const uint32_t middle = enough + (too_high - enough) / 2;
    (kernels_.sum_from(weights_, std::bit_cast<float>(middle)) >= wanted ? enough : too_high) = middle;
  }
  return std::bit_cast<float>(enough);
}

void Sampler::report_logprobs(std::span<const float> logits, int count, Sample& out) {
  const float max = kernels_.maximum(logits);
  weights_.resize(logits.size());
  kernels_.exponentiate(logits, max, 1, weights_.data());
  const float log_total = std::log(kernels_.sum_from(weights_, 0));
  out.logprob = logits[out.token] - max - log_total;
  if (count == 0) return;
  keep_likeliest(logits, count);
  for (const auto& [logit, token] : candidates_) out.top.push_back({token, logit - max - log_total});
}

}  // namespace pagoda::cpu
