// Who runs in the next step, and the life of a request from its arrival through its forks to its end.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "base/layer_group.h"
#include "kvpool/pool.h"
#include "scheduler/admission.h"
#include "scheduler/composer.h"
#include "scheduler/flows.h"
#include "scheduler/sequence.h"
#include "scheduler/step.h"

namespace pagoda {

struct ModelShape {
  Footprint footprint;
  int adapters = 0;
};

// The models take turns, a step each. Every sequence that fits the pool alone finishes.
class Scheduler {
 public:
  // At most half of `max_step_tokens` sequences run at once, which leaves the other half to prompts; and never more
  // than kMaxSequences.
  Scheduler(std::span<const ModelShape> models, const PoolSizes& sizes, int max_step_tokens);

  // Ids must rise. All of a choice's tokens but the last must fit the pool.
  void add(RequestId id, std::vector<TokenId> prompt, const Order& order);

  // Removes a request, or one choice. Harmless once it has finished.
  void cancel(RequestId id, std::optional<int> choice = std::nullopt);

  // The step has work unless the scheduler is idle or all wait for the disk. If it has, it is valid until `advance` or
  // `commit`, and nothing may be added or cancelled until it has advanced.
  const Step& plan(double now_seconds);

  // Counts the planned step as computed, with a pending token for each draw, so that the next can be planned while it
  // runs. The step before must have been committed. Steps must run in order. A request that draws nothing ends here.
  void advance();

  // Whether a draw of the step that has advanced still has its sequence.
  bool awaits(int draw) const { return drawing_[draw].has_value(); }

  // Takes an outcome for each draw of the oldest step, in order, and the time that it took. It advances the step if
  // that has not been done.
  void commit(std::span<const Outcome> outcomes, double seconds);

  bool idle() const { return requests_.empty(); }
  bool contains(RequestId id) const { return requests_.contains(id); }
  std::span<const ModelBooks> models() const { return models_; }
  const Flows& flows() const { return flows_; }
  const Pool& pool() const { return pool_; }
  DiskIndex& disk() { return pool_.disk(); }

  // Checks the pool's books against the sequences, between steps.
  void audit() const;

 private:
  using Member = std::optional<Line::iterator>;  // of a step; empty if the sequence has left meanwhile

  struct Advanced {
    ModelBooks* model;
    Load load;
  };

  void schedule(Line::iterator sequence, int end);
  void open_answer(ScheduledRequest& request, std::span<const TokenId> prompt);
  static void enqueue(Line::iterator before, ScheduledRequest& request, int choice, std::vector<TokenId> prompt);
  void remove(Line::iterator sequence);

  std::vector<ModelBooks> models_;
  Pool pool_;
  Flows flows_;
  Admission admission_;
  Composer composer_;
  std::unordered_map<RequestId, ScheduledRequest> requests_;

  Step step_;
  std::vector<Member> scheduled_;  // for each of the step's work

  // Of the step that has advanced and is not yet committed.
  std::optional<Advanced> advanced_;
  std::vector<Member> drawing_;  // for each draw
};

}  // namespace pagoda
