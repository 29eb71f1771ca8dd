#include "engine/stepper.h"

#include <algorithm>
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

std::optional<FinishReason> finish_reason(const Generation& generation, int answer_tokens, TokenId token) {
  if (std::ranges::count(generation.end_tokens, token) > 0) return FinishReason::kStop;
  if (answer_tokens >= generation.max_tokens) return FinishReason::kLength;
  return std::nullopt;
}

}  // namespace

Stepper::Stepper(Model& model, int pool_pages) : model_(model), scheduler_(pool_pages, model.max_batch_tokens()) {}

void Stepper::add(RequestId id, Generation generation, TokenSink sink) {
  scheduler_.add(id, generation.prompt, generation.choices, generation.cache_group);
  requests_.emplace(id, Request{std::move(generation), std::move(sink)});
}

void Stepper::cancel(RequestId id, std::optional<int> choice) {
  scheduler_.cancel(id, choice);
  forget_if_over(id);
}

void Stepper::step() {
  std::optional<Started> next;
  if (!scheduler_.idle()) next = start(scheduler_.plan());
  if (running_) finish();
  if (!next) return;
  scheduler_.advance();
  running_ = std::move(next);
  if (!model_.runs_ahead()) finish();
}

void Stepper::stop() {
  if (running_) finish();
}

Stepper::Started Stepper::start(const Step& step) {
  Started started{Clock::now()};
  batch_.copies = step.copies;
  batch_.chunks.clear();
  batch_.draws.clear();
  for (const Work& work : step.work) {
    const int chunk = static_cast<int>(batch_.chunks.size());
    batch_.chunks.push_back({work.tokens.subspan(work.begin, work.end - work.begin), work.begin, work.table});
    if (!work.draws()) continue;
    const Draw& draw = batch_.draws.emplace_back(make_draw(requests_.at(work.request).generation, work, chunk));
    started.drawers.push_back(
        {work.request, work.choice, static_cast<int>(draw.answer.size()) + 1, work.cached_tokens});
  }
  model_.start(batch_);
  return started;
}

void Stepper::finish() {
  const Started step = *std::exchange(running_, std::nullopt);
  const std::span<const Sample> samples = model_.finish();
  PAGODA_CHECK(samples.size() == step.drawers.size());
  const Clock::time_point began = std::max(step.time, last_finish_);  // it may have waited behind another
  last_finish_ = Clock::now();

  outcomes_.assign(samples.size(), {});
  for (int draw = 0; draw < std::ssize(samples); ++draw) {
    if (!scheduler_.awaits(draw)) continue;
    const Drawer& drawer = step.drawers[draw];
    const Sample& sample = samples[draw];
    const auto finish = finish_reason(requests_.at(drawer.request).generation, drawer.answer_tokens, sample.token);
    outcomes_[draw] = {sample.token, finish.has_value()};
    deliveries_.push_back({drawer.request, {drawer.choice, sample, finish, drawer.cached_tokens}});
  }
  scheduler_.commit(outcomes_, std::chrono::duration<double>(last_finish_ - began).count());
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
  EngineStats stats{{scheduler_.requests_running(), scheduler_.requests_waiting(), counters.prompt_tokens,
                     counters.cached_prompt_tokens, counters.computed_tokens, counters.generated_tokens,
                     counters.preemptions, counters.steps}};
  stats.models.push_back({static_cast<const WorkStats&>(stats)});
  stats.pages_free = pool.free_pages();
  stats.pages_in_use = pool.pages_in_use();
  stats.pages_cached = pool.cached_pages();
  return stats;
}

void Stepper::audit() const {
  PAGODA_CHECK(requests_.empty() && scheduler_.pool().pages_in_use() == 0);
  if (scheduler_.pool().touched_pages() <= kMaxAuditedPages) scheduler_.audit();
}

}  // namespace pagoda
