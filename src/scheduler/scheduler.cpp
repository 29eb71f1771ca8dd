#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace pagoda {

Scheduler::Scheduler(std::span<const ModelShape> models, const PoolSizes& sizes, int max_step_tokens)
    : pool_(sizes),
      admission_(pool_, flows_, std::min(max_step_tokens / 2, kMaxSequences)),
      composer_(max_step_tokens) {
  PAGODA_CHECK(!models.empty() && max_step_tokens / 2 >= kPageTokens);
  for (const auto& [footprint, adapters] : models) models_.push_back({footprint, std::vector<RequestTally>(adapters)});
}

void Scheduler::add(RequestId id, std::vector<TokenId> prompt, const Order& order) {
  PAGODA_CHECK(step_.work.empty() && !contains(id) && !prompt.empty() && order.choices > 0);
  Flow& flow = flows_.find_or_add(order.share);
  ScheduledRequest& request = requests_[id] = {.id = id,
                                               .order = order,
                                               .model = &models_.at(order.scope.model),
                                               .flow = &flow,
                                               .prompt_tokens = static_cast<int>(prompt.size()),
                                               .cached_tokens = static_cast<int>(prompt.size()),
                                               .unread = order.reads_prompt ? 0 : ScheduledRequest::kAllRead};
  request.count(&RequestTally::requests, 1);
  for (int choice = 1; order.max_tokens > 0 && choice < order.choices; ++choice) request.forks.push_back(choice);
  if (flow.waiting.empty()) admission_.wake();
  enqueue(flow.waiting.end(), request, 0, std::move(prompt));
}

void Scheduler::cancel(RequestId id, std::optional<int> choice) {
  PAGODA_CHECK(step_.work.empty());
  if (!contains(id)) return;
  Flow& flow = *requests_.at(id).flow;
  std::erase_if(requests_.at(id).forks, [&](int fork) { return !choice || fork == *choice; });
  for (Line* line : {&flow.running, &flow.waiting}) {
    for (auto next = line->begin(); next != line->end();) {
      const auto sequence = next++;
      if (sequence->request->id != id || (choice && sequence->choice != *choice)) continue;
      if (std::vector<int>& forks = sequence->request->forks; forks.empty()) {
        remove(sequence);
      } else {  // another choice takes over the prompt
        sequence->choice = forks.back();
        forks.pop_back();
      }
    }
  }
}

const Step& Scheduler::plan(double now_seconds) {
  PAGODA_CHECK(step_.work.empty());
  pool_.set_time(now_seconds);
  flows_.tick();
  const int spare_pages = admission_.settle(now_seconds);
  for (size_t tries = 0; tries < models_.size() && step_.work.empty(); ++tries) {
    step_.model = (step_.model + 1) % static_cast<int>(models_.size());
    const Composer::Spare spare{spare_pages, kMaxSequences - admission_.running()};
    for (const auto& [sequence, end] : composer_.compose(flows_, models_[step_.model], spare)) schedule(sequence, end);
  }
  step_.moves = pool_.take_moves();
  return step_;
}

void Scheduler::schedule(Line::iterator sequence, int end) {
  const bool reserved = pool_.reserve(sequence->table, end, step_.copies);
  PAGODA_CHECK(reserved);  // the pages were promised
  ScheduledRequest& request = *sequence->request;
  const int begin = sequence->table.computed();
  Flows::charge(*request.flow, end - begin);
  if (!request.has_caught_up) request.cached_tokens = std::max(0, request.cached_tokens - (end - begin));
  step_.work.push_back({.request = request.id,
                        .choice = sequence->choice,
                        .tokens = sequence->tokens,
                        .table = sequence->table.pages(),
                        .begin = begin,
                        .end = end,
                        .unread = std::min(request.unread, end),
                        .cached_tokens = request.cached_tokens,
                        .draws = request.order.max_tokens > 0 && end == sequence->length()});
  request.unread = std::max(request.unread, end);
  sequence->last_work = scheduled_.size();
  scheduled_.emplace_back(sequence);
}

void Scheduler::advance() {
  PAGODA_CHECK(!step_.work.empty() && !advanced_);
  advanced_ = {&models_[step_.model], composer_.load()};
  for (size_t i = 0; i < step_.work.size(); ++i) {
    const Work& work = step_.work[i];
    advanced_->model->counters.computed_tokens += work.end - work.begin;
    if (work.draws) drawing_.push_back(scheduled_[i]);
    if (!scheduled_[i]) continue;
    const auto sequence = *scheduled_[i];
    pool_.publish(sequence->table, work.tokens.first(work.end));
    if (!work.catches_up()) continue;

    ScheduledRequest& request = *sequence->request;
    if (!request.has_caught_up) open_answer(request, work.tokens);
    if (!work.draws) {
      remove(sequence);
      continue;
    }
    sequence->last_draw = drawing_.size() - 1;
    const bool may_go_on = work.end + 1 - request.prompt_tokens < request.order.max_tokens;
    if (may_go_on) sequence->tokens.push_back(pending_token(static_cast<int>(sequence->last_draw)));
  }
  step_.copies.clear();
  step_.work.clear();
  scheduled_.clear();
}

void Scheduler::commit(std::span<const Outcome> outcomes, double seconds) {
  if (!advanced_) advance();
  PAGODA_CHECK(outcomes.size() == drawing_.size());
  const auto [model, load] = *std::exchange(advanced_, std::nullopt);
  for (size_t draw = 0; draw < outcomes.size(); ++draw) {
    if (!drawing_[draw]) continue;
    const auto sequence = *drawing_[draw];
    ++model->counters.generated_tokens;
    if (outcomes[draw].last) {
      remove(sequence);
    } else {
      PAGODA_CHECK(is_pending(sequence->tokens.back()));
      sequence->tokens.back() = outcomes[draw].token;
    }
  }
  ++model->counters.steps;
  model->costs.observe(load, seconds);
  drawing_.clear();
}

// The other choices fork here. They are next of their flow to be admitted, and so share the prompt's pages and copy the
// last on write, like anyone else with this prefix.
void Scheduler::open_answer(ScheduledRequest& request, std::span<const TokenId> prompt) {
  request.has_caught_up = true;
  request.unread = ScheduledRequest::kAllRead;
  request.model->counters.prompt_tokens += prompt.size();
  request.model->counters.cached_prompt_tokens += request.cached_tokens;
  const auto first_waiting = request.flow->waiting.begin();
  for (const int choice : std::exchange(request.forks, {})) {
    enqueue(first_waiting, request, choice, {prompt.begin(), prompt.end()});
  }
  admission_.wake();  // whoever shares the prompt now needs fewer pages
}

void Scheduler::enqueue(Line::iterator before, ScheduledRequest& request, int choice, std::vector<TokenId> prompt) {
  BlockTable table(request.model->footprint, request.order.scope, request.order.share, request.prompt_tokens);
  request.flow->waiting.insert(before, {&request, choice, std::move(prompt), std::move(table)});
  ++request.sequences;
}

void Scheduler::remove(Line::iterator sequence) {
  if (sequence->is_running) admission_.stop(sequence);
  const auto vacate = [&](std::vector<Member>& members, size_t place) {
    if (place < members.size() && members[place] && &**members[place] == &*sequence) members[place].reset();
  };
  vacate(scheduled_, sequence->last_work);
  vacate(drawing_, sequence->last_draw);

  ScheduledRequest& request = *sequence->request;
  request.flow->waiting.erase(sequence);
  admission_.wake();
  if (--request.sequences > 0) return;
  request.count(&RequestTally::requests, -1);
  requests_.erase(RequestId{request.id});
}

void Scheduler::audit() const {
  std::vector<const BlockTable*> tables;
  for (const Flow& flow : flows_.all()) {
    for (const Sequence& sequence : flow.running) tables.push_back(&sequence.table);
  }
  PAGODA_CHECK(std::ssize(tables) == admission_.running());
  pool_.audit(tables);
}

}  // namespace pagoda
