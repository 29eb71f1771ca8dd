// Who runs in the next step: admission, chunking, forks and preemption.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "kvpool/pool.h"
#include "scheduler/cost_model.h"
#include "scheduler/step.h"
#include "scheduler/step_budget.h"

namespace pagoda {

struct SchedulerCounters {
  uint64_t prompt_tokens = 0;         // counted once a request, with its first token
  uint64_t cached_prompt_tokens = 0;  // those of them that the request did not compute
  uint64_t computed_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t steps = 0;
};

// Sequences stand in one line: the running ones, then the waiting ones, which hold no pages. Admission and preemption
// only move the border, and the first in line is never preempted, so every sequence that fits the pool finishes.
class Scheduler {
 public:
  // At most half of `max_step_tokens` sequences run at once, which leaves the other half to prompts; and never more
  // than kMaxSequences.
  Scheduler(int pool_pages, int max_step_tokens);

  // The caller ends each choice before it outgrows the pool.
  void add(RequestId id, std::vector<TokenId> prompt, int choices, CacheGroup group);

  // Removes a request, or one choice. Harmless once it has finished.
  void cancel(RequestId id, std::optional<int> choice = std::nullopt);

  // The step has work unless the scheduler is idle. It is valid until `advance` or `commit`. Nothing may be added or
  // cancelled until it has advanced.
  const Step& plan();

  // Counts the planned step as computed, with a pending token for each draw, so that the next can be planned while it
  // runs. The step before must have been committed. Steps must run in order.
  void advance();

  // Whether a draw of the step that has advanced still has its sequence.
  bool awaits(int draw) const { return drawing_[draw].has_value(); }

  // Takes an outcome for each draw of the oldest step, in order, and the time that it took. It advances the step if
  // that has not been done.
  void commit(std::span<const Outcome> outcomes, double seconds);

  bool idle() const { return requests_.empty(); }
  bool contains(RequestId id) const { return requests_.contains(id); }
  int requests_running() const { return requests_running_; }
  int requests_waiting() const { return static_cast<int>(requests_.size()) - requests_running_; }
  const SchedulerCounters& counters() const { return counters_; }
  const Pool& pool() const { return pool_; }

  // Checks the pool's books against the sequences, between steps.
  void audit() const;

 private:
  struct Request {
    RequestId id;
    CacheGroup group;
    int cached_tokens;       // the prompt, less what the request computed on the way to its first token
    std::vector<int> forks;  // the choices that have no sequence until the prompt is computed
    int sequences = 0;
    int running_sequences = 0;
    bool has_drawn = false;
  };

  struct Sequence {
    Request* request;
    int choice;
    std::vector<TokenId> tokens;
    BlockTable table;
    size_t last_work = 0;  // where it last stood in `scheduled_` and `drawing_`
    size_t last_draw = 0;

    int length() const { return static_cast<int>(tokens.size()); }
    int uncomputed() const { return length() - table.computed(); }
    bool has_same_next_token(const Sequence& other) const;
  };
  using Line = std::list<Sequence>;
  using Member = std::optional<Line::iterator>;  // of a step; empty if the sequence has left meanwhile

  void reuse(Sequence& sequence);
  int pages_promised() const;
  void admit();
  void preempt();
  void plan_prompts(StepBudget& budget);
  void schedule(Line::iterator sequence, int end);

  void open_answer(Request& request, std::span<const TokenId> prompt);
  void enqueue(Line::iterator before, Request& request, int choice, std::vector<TokenId> tokens);
  void stop_running(Sequence& sequence);
  void remove(Line& line, Line::iterator sequence);

  int max_step_tokens_;
  Pool pool_;
  CostModel costs_;
  SchedulerCounters counters_;

  std::unordered_map<RequestId, Request> requests_;
  int requests_running_ = 0;
  Line running_;
  Line waiting_;
  bool pool_is_full_ = false;  // admission rests until a sequence leaves or a request gets its first token
  bool oldest_prompt_is_due_ = false;

  Step step_;
  Load step_load_;
  std::vector<Member> scheduled_;        // for each of the step's work
  std::vector<Line::iterator> prompts_;  // running sequences with more than one token to compute

  // Of the step that has advanced and is not yet committed.
  std::optional<Load> advanced_load_;
  std::vector<Member> drawing_;  // for each draw
};

}  // namespace pagoda
