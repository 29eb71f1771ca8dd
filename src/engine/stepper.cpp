#include "engine/stepper.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "model/model.h"

namespace pagoda {
namespace {

// A newcomer waits for the audit, which is linear in the pages that have been used.
constexpr int kMaxAuditedPages = 4096;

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

Draw make_draw(const Generation& generation, const Work& work, int chunk) {
  const auto answer = work.tokens.subspan(generation.prompt.size());
  const bool may_end = std::ssize(answer) >= generation.min_tokens;
  return {.chunk = chunk,
          .sampling = &generation.sampling,
          .random = random_at(generation.seed, work.choice, work.end),
          .prompt = generation.prompt,
          .answer = answer,
          .banned = may_end ? std::span<const TokenId>() : generation.end_tokens};
}

std::optional<FinishReason> finish_reason(const Generation& generation, const Draw& draw, TokenId token) {
  if (std::ranges::count(generation.end_tokens, token) > 0) return FinishReason::kStop;
  if (std::ssize(draw.answer) + 1 >= generation.max_tokens) return FinishReason::kLength;
  return std::nullopt;
}

}  // namespace

Stepper::Stepper(Model& model, int pool_pages) : model_(model), scheduler_(pool_pages, kMaxBatchTokens) {}

void Stepper::add(RequestId id, Generation generation, TokenSink sink) {
  scheduler_.add(id, generation.prompt, generation.choices, generation.cache_group);
  requests_.emplace(id, Request{std::move(generation), std::move(sink)});
}

void Stepper::cancel(RequestId id, std::optional<int> choice) {
  scheduler_.cancel(id, choice);
  forget_if_over(id);
}

void Stepper::step() {
  const Step& planned = scheduler_.plan();
  fill_batch(planned);
  const auto start = std::chrono::steady_clock::now();
  const std::span<const Sample> samples = model_.step(batch_);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  judge(planned, samples);
  scheduler_.commit(outcomes_, elapsed.count());
}

void Stepper::fill_batch(const Step& step) {
  batch_.copies = step.copies;
  batch_.chunks.clear();
  batch_.draws.clear();
  for (const Work& work : step.work) {
    const int chunk = static_cast<int>(batch_.chunks.size());
    batch_.chunks.push_back({work.tokens.subspan(work.begin, work.end - work.begin), work.begin, work.table});
    if (work.draws()) batch_.draws.push_back(make_draw(requests_.at(work.request).generation, work, chunk));
  }
}

void Stepper::judge(const Step& step, std::span<const Sample> samples) {
  PAGODA_CHECK(samples.size() == batch_.draws.size());
  outcomes_.clear();
  for (size_t i = 0; i < samples.size(); ++i) {
    const Draw& draw = batch_.draws[i];
    const Work& work = step.work[draw.chunk];
    const auto finish = finish_reason(requests_.at(work.request).generation, draw, samples[i].token);
    outcomes_.push_back({samples[i].token, finish.has_value()});
    deliveries_.push_back({work.request, {work.choice, samples[i], finish, work.cached_tokens}});
  }
}

void Stepper::deliver() {
  for (Delivery& delivery : deliveries_) requests_.at(delivery.request).sink(std::move(delivery.event));
  for (const Delivery& delivery : deliveries_) forget_if_over(delivery.request);
  deliveries_.clear();
}

void Stepper::forget_if_over(RequestId id) {
  if (!scheduler_.contains(id)) requests_.erase(id);
}

EngineStats Stepper::stats() const {
  const Pool& pool = scheduler_.pool();
  const SchedulerCounters& counters = scheduler_.counters();
  return {.requests_running = scheduler_.requests_running(),
          .requests_waiting = scheduler_.requests_waiting(),
          .pages_free = pool.free_pages(),
          .pages_in_use = pool.pages_in_use(),
          .pages_cached = pool.cached_pages(),
          .prompt_tokens = counters.prompt_tokens,
          .cached_prompt_tokens = counters.cached_prompt_tokens,
          .computed_tokens = counters.computed_tokens,
          .generated_tokens = counters.generated_tokens,
          .preemptions = counters.preemptions,
          .steps = counters.steps};
}

void Stepper::audit() const {
  PAGODA_CHECK(requests_.empty() && scheduler_.pool().pages_in_use() == 0);
  if (scheduler_.pool().touched_pages() <= kMaxAuditedPages) scheduler_.audit();
}

}  // namespace pagoda
