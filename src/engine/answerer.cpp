#include "engine/answerer.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

namespace pagoda {
namespace {

// One round of SplitMix64.
uint64_t mix(uint64_t bits) {
  bits += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Uniform in [0, 1). It has no state, so an answer depends on neither the batch nor preemptions.
double random_at(uint64_t seed, int choice, int position) {
  return static_cast<double>(mix(mix(mix(seed) + choice) + position) >> 11) * 0x1p-53;
}

bool allows_any_but(TokenMask mask, std::span<const TokenId> banned) {
  for (size_t word = 0; word < mask.size(); ++word) {
    for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      const auto token = static_cast<TokenId>(word * 32 + std::countr_zero(bits));
      if (std::ranges::count(banned, token) == 0) return true;
    }
  }
  return mask.empty();
}

}  // namespace

Answerer::Answerer(Generation generation, TokenSink sink, double submitted_seconds)
    : generation_(std::move(generation)),
      sink_(std::move(sink)),
      submitted_seconds_(submitted_seconds),
      choices_(generation_.choices) {}

Order Answerer::order() const {
  const Generation& g = generation_;
  return {.scope = {g.model, g.adapter, g.cache_group},
          .share = g.share,
          .choices = g.choices,
          .max_tokens = g.pooling ? 0 : g.max_tokens,
          .reads_prompt = g.pooling ? *g.pooling != Pooling::kLast : g.scores_prompt,
          .arrival_seconds = submitted_seconds_};
}

void Answerer::note(const Work& work, double now_seconds) {
  if (!queue_seconds_) queue_seconds_ = now_seconds - submitted_seconds_;
  cached_tokens_ = work.cached_tokens;
}

Draw Answerer::draw(const Work& work, int chunk) {
  Draw draw{.chunk = chunk,
            .sampling = &generation_.sampling,
            .random = random_at(generation_.seed, work.choice, work.end),
            .prompt = generation_.prompt,
            .answer = work.tokens.subspan(generation_.prompt.size())};
  if (generation_.constraint) {
    std::unique_ptr<Constraint>& constraint = choices_[work.choice].constraint;
    if (!constraint) constraint = generation_.constraint->clone();
    draw.allowed = constraint->allowed();
  }
  // Where the constraint allows nothing but an end, it wins.
  if (std::ssize(draw.answer) < generation_.min_tokens && allows_any_but(draw.allowed, generation_.end_tokens)) {
    draw.banned = generation_.end_tokens;
  }
  return draw;
}

TokenEvent Answerer::take_sample(int choice, const Sample& sample) {
  Choice& state = choices_[choice];
  TokenEvent drawn = event(choice);
  drawn.sample = sample;
  drawn.prompt_scores = std::exchange(scores_, {});
  if (++state.tokens >= generation_.max_tokens) drawn.finish = FinishReason::kLength;
  if (std::ranges::count(generation_.end_tokens, sample.token) > 0) drawn.finish = FinishReason::kStop;
  if (drawn.finish) state.constraint.reset();
  if (state.constraint) state.constraint->accept(sample.token);
  return drawn;
}

void Answerer::draw_scores(const Work& work, int chunk, std::vector<Draw>& draws) const {
  if (generation_.pooling) return;
  const int end = std::min(work.end, static_cast<int>(generation_.prompt.size()) - 1);
  for (int position = work.unread; position < end; ++position) {
    draws.push_back({.chunk = chunk,
                     .sampling = &generation_.sampling,
                     .back = work.end - 1 - position,
                     .given = generation_.prompt[position + 1]});
  }
}

void Answerer::take_scores(std::span<const Sample> samples) {
  scores_.insert(scores_.end(), samples.begin(), samples.end());
}

int Answerer::states_wanted(const Work& work) const {
  if (generation_.pooling == Pooling::kLast) return work.catches_up() ? 1 : 0;
  return generation_.pooling ? work.end - work.unread : 0;
}

// Token by token, so that the sums do not depend on where the chunks were cut.
void Answerer::take_states(std::span<const float> states, size_t width) {
  state_sums_.resize(width);
  for (; !states.empty(); states = states.subspan(width)) {
    if (generation_.pooling == Pooling::kFirst && states_ > 0) return;
    for (size_t i = 0; i < width; ++i) state_sums_[i] += states[i];
    ++states_;
  }
}

TokenEvent Answerer::take_embedding() {
  TokenEvent pooled = event(0);
  pooled.finish = FinishReason::kStop;
  for (const double sum : state_sums_) pooled.embedding.push_back(static_cast<float>(sum / states_));
  return pooled;
}

TokenEvent Answerer::event(int choice) const {
  return {.choice = choice, .cached_tokens = cached_tokens_, .queue_seconds = *queue_seconds_};
}

}  // namespace pagoda
