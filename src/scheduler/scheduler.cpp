#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace pagoda {

Scheduler::Scheduler(int pool_pages, int max_step_tokens) : max_step_tokens_(max_step_tokens), pool_(pool_pages) {
  PAGODA_CHECK(max_step_tokens / 2 >= kPageTokens);
}

void Scheduler::add(RequestId id, std::vector<TokenId> prompt, int choices, CacheGroup group) {
  PAGODA_CHECK(step_.work.empty() && !contains(id) && !prompt.empty() && choices > 0);
  const int length = static_cast<int>(prompt.size());
  Request& request = requests_[id] = {.id = id, .group = group, .cached_tokens = length};
  for (int choice = 1; choice < choices; ++choice) request.forks.push_back(choice);
  enqueue(waiting_.end(), request, 0, std::move(prompt));
}

void Scheduler::cancel(RequestId id, std::optional<int> choice) {
  PAGODA_CHECK(step_.work.empty());
  if (!contains(id)) return;
  std::erase_if(requests_.at(id).forks, [&](int fork) { return !choice || fork == *choice; });
  for (Line* line : {&running_, &waiting_}) {
    for (auto next = line->begin(); next != line->end();) {
      const auto sequence = next++;
      if (sequence->request->id != id || (choice && sequence->choice != *choice)) continue;
      if (std::vector<int>& forks = sequence->request->forks; forks.empty()) {
        remove(*line, sequence);
      } else {  // another choice takes over the prompt
        sequence->choice = forks.back();
        forks.pop_back();
      }
    }
  }
}

const Step& Scheduler::plan() {
  PAGODA_CHECK(step_.work.empty());
  for (Sequence& sequence : running_) reuse(sequence);
  admit();
  while (pages_promised() > pool_.available_pages()) preempt();

  StepBudget budget(costs_, max_step_tokens_);
  prompts_.clear();
  for (auto sequence = running_.begin(); sequence != running_.end(); ++sequence) {
    if (sequence->uncomputed() == 1) {
      budget.take_decode(sequence->table.computed());
      schedule(sequence, sequence->length());
    } else {
      prompts_.push_back(sequence);
    }
  }
  if (!prompts_.empty()) plan_prompts(budget);
  step_load_ = budget.load();
  return step_;
}

// The last token is computed even if it is cached, for its logits.
void Scheduler::reuse(Sequence& sequence) {
  pool_.reuse(sequence.table, std::span(sequence.tokens).first(sequence.length() - 1));
}

// What the running sequences need for the tokens that they know. Nothing is set aside for those to come.
int Scheduler::pages_promised() const {
  int pages = 0;
  for (const Sequence& sequence : running_) pages += pool_.pages_needed(sequence.table, sequence.length());
  return pages;
}

void Scheduler::admit() {
  if (pool_is_full_ || waiting_.empty()) return;
  int promised = pages_promised();
  while (!waiting_.empty() && std::ssize(running_) < std::min(max_step_tokens_ / 2, kMaxSequences)) {
    Sequence& sequence = waiting_.front();
    reuse(sequence);
    promised += pool_.pages_needed(sequence.table, sequence.length());
    // A spare page for each of the others keeps the newcomer from being preempted at once.
    if (promised + std::ssize(running_) > pool_.available_pages()) {
      PAGODA_CHECK(!running_.empty());
      pool_.release(sequence.table);
      pool_is_full_ = true;
      return;
    }
    if (sequence.request->running_sequences++ == 0) ++requests_running_;
    running_.splice(running_.end(), waiting_, waiting_.begin());
  }
}

// The victim's pages are the last to be evicted, from its end backwards, so it recomputes only what others took.
void Scheduler::preempt() {
  PAGODA_CHECK(running_.size() > 1);
  stop_running(running_.back());
  waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  pool_is_full_ = true;
  ++counters_.preemptions;
}

// The shortest go first, but the oldest leads at least every other step.
void Scheduler::plan_prompts(StepBudget& budget) {
  const auto oldest = prompts_.front();
  std::ranges::stable_sort(prompts_.begin() + (oldest_prompt_is_due_ ? 1 : 0), prompts_.end(), {},
                           &Sequence::uncomputed);
  oldest_prompt_is_due_ = prompts_.front() != oldest;

  const size_t decodes = scheduled_.size();
  for (const auto sequence : prompts_) {
    // A prefix is computed once: whoever else needs it sits the step out, and then finds it in the cache.
    const auto leads = [&](const Member& other) { return (*other)->has_same_next_token(*sequence); };
    if (std::ranges::any_of(std::span(scheduled_).subspan(decodes), leads)) continue;
    const int end = budget.take_prompt(sequence->table.computed(), sequence->length());
    if (end == sequence->table.computed()) return;
    schedule(sequence, end);
  }
}

// Whether both would next compute the same token after the same prefix.
bool Scheduler::Sequence::has_same_next_token(const Sequence& other) const {
  if (table.computed() != other.table.computed() || table.branch() != other.table.branch()) return false;
  const int page_begin = table.full_pages() * kPageTokens;
  return std::equal(tokens.begin() + page_begin, tokens.begin() + table.computed() + 1,
                    other.tokens.begin() + page_begin);
}

void Scheduler::schedule(Line::iterator sequence, int end) {
  const bool reserved = pool_.reserve(sequence->table, end, step_.copies);
  PAGODA_CHECK(reserved);  // the pages were promised
  Request& request = *sequence->request;
  const int begin = sequence->table.computed();
  if (!request.has_drawn) request.cached_tokens = std::max(0, request.cached_tokens - (end - begin));
  step_.work.push_back(
      {request.id, sequence->choice, sequence->tokens, sequence->table.pages(), begin, end, request.cached_tokens});
  sequence->last_work = scheduled_.size();
  scheduled_.emplace_back(sequence);
}

void Scheduler::advance() {
  PAGODA_CHECK(!step_.work.empty() && !advanced_load_);
  for (size_t i = 0; i < step_.work.size(); ++i) {
    const Work& work = step_.work[i];
    counters_.computed_tokens += work.end - work.begin;
    if (work.draws()) drawing_.push_back(scheduled_[i]);
    if (!scheduled_[i]) continue;
    Sequence& sequence = **scheduled_[i];
    pool_.publish(sequence.table, work.tokens.first(work.end));
    if (!work.draws()) continue;

    if (!sequence.request->has_drawn) open_answer(*sequence.request, work.tokens);
    sequence.last_draw = drawing_.size() - 1;
    sequence.tokens.push_back(pending_token(static_cast<int>(sequence.last_draw)));
  }
  advanced_load_ = step_load_;
  step_.copies.clear();
  step_.work.clear();
  scheduled_.clear();
}

void Scheduler::commit(std::span<const Outcome> outcomes, double seconds) {
  if (!advanced_load_) advance();
  PAGODA_CHECK(outcomes.size() == drawing_.size());
  for (size_t draw = 0; draw < outcomes.size(); ++draw) {
    if (!drawing_[draw]) continue;
    const auto sequence = *drawing_[draw];
    sequence->tokens.back() = outcomes[draw].token;
    ++counters_.generated_tokens;
    // The next plan may have preempted it.
    if (outcomes[draw].last) remove(sequence->table.pages().empty() ? waiting_ : running_, sequence);
  }
  ++counters_.steps;
  costs_.observe(*std::exchange(advanced_load_, std::nullopt), seconds);
  drawing_.clear();
}

// The other choices fork here. They are next to be admitted, and so share the prompt's pages and copy the last on
// write, like anyone else with this prefix.
void Scheduler::open_answer(Request& request, std::span<const TokenId> prompt) {
  request.has_drawn = true;
  counters_.prompt_tokens += prompt.size();
  counters_.cached_prompt_tokens += request.cached_tokens;
  const auto first_waiting = waiting_.begin();
  for (const int choice : std::exchange(request.forks, {})) {
    enqueue(first_waiting, request, choice, {prompt.begin(), prompt.end()});
  }
  pool_is_full_ = false;  // whoever shares the prompt now needs fewer pages
}

void Scheduler::enqueue(Line::iterator before, Request& request, int choice, std::vector<TokenId> tokens) {
  waiting_.insert(before, {&request, choice, std::move(tokens), BlockTable(request.group)});
  ++request.sequences;
}

void Scheduler::stop_running(Sequence& sequence) {
  pool_.release(sequence.table);
  if (--sequence.request->running_sequences == 0) --requests_running_;
}

void Scheduler::remove(Line& line, Line::iterator sequence) {
  if (&line == &running_) stop_running(*sequence);
  if (--sequence->request->sequences == 0) requests_.erase(RequestId{sequence->request->id});
  const auto vacate = [&](std::vector<Member>& members, size_t place) {
    if (place < members.size() && members[place] && &**members[place] == &*sequence) members[place].reset();
  };
  vacate(scheduled_, sequence->last_work);
  vacate(drawing_, sequence->last_draw);
  line.erase(sequence);
  pool_is_full_ = false;
}

void Scheduler::audit() const {
  std::vector<const BlockTable*> tables;
  tables.reserve(running_.size());
  for (const Sequence& sequence : running_) tables.push_back(&sequence.table);
  pool_.audit(tables);
}

}  // namespace pagoda
