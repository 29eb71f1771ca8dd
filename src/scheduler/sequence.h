// The scheduler's records: a user's flow of requests, a request, and a sequence for each of its choices.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <list>
#include <span>
#include <vector>

#include "base/ids.h"
#include "base/share.h"
#include "kvpool/block_table.h"
#include "scheduler/cost_model.h"

namespace pagoda {

// What is asked for a prompt.
struct Order {
  Scope scope;
  Share share;
  int choices = 1;
  int max_tokens = 1;         // of each choice; with 0, it ends with its prompt and draws nothing
  bool reads_prompt = false;  // wants the output of each position, which no cache has; a draw each, if it draws
  double arrival_seconds = 0;
};

struct RequestTally {
  int requests = 0;
  int running = 0;

  int waiting() const { return requests - running; }
};

struct SchedulerCounters {
  uint64_t prompt_tokens = 0;         // counted once a request, with its first token
  uint64_t cached_prompt_tokens = 0;  // those of them that the request did not compute
  uint64_t computed_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t steps = 0;
};

struct ModelBooks {
  Footprint footprint;
  std::vector<RequestTally> adapters;  // one for each
  RequestTally tally;
  SchedulerCounters counters;
  CostModel costs;
};

struct Flow;

struct ScheduledRequest {
  static constexpr int kAllRead = std::numeric_limits<int>::max();

  RequestId id;
  Order order;
  ModelBooks* model;
  Flow* flow;
  int prompt_tokens;
  int cached_tokens;       // the prompt, less what the request computed on the way to its first token
  int unread;              // the first position whose output it still wants
  std::vector<int> forks;  // the choices that have no sequence until the prompt is computed
  int sequences = 0;
  int running_sequences = 0;
  bool has_caught_up = false;

  // Adds to the tallies of its model, its adapter and its flow.
  void count(int RequestTally::* column, int change) const;
};

struct Sequence {
  ScheduledRequest* request;
  int choice;
  std::vector<TokenId> tokens;
  BlockTable table;
  bool is_running = false;
  bool is_loading = false;  // running, but its pages are on their way from the disk
  bool was_preempted = false;
  size_t last_work = 0;  // where it last stood among a step's work, and among its draws
  size_t last_draw = 0;

  int length() const { return static_cast<int>(tokens.size()); }
  int uncomputed() const { return length() - table.computed(); }  // 0 while its very last token is being drawn

  // The last token is computed even if it is cached, for its logits.
  std::span<const TokenId> reusable() const;

  // Whether it could take its next token from the cache once the other has computed its own.
  bool can_follow(const Sequence& other) const;
};

using Line = std::list<Sequence>;

// The sequences of one user, or their background ones. Only running ones hold pages.
struct Flow {
  Share share;
  RequestTally tally;
  Line running;        // the oldest first
  Line waiting;        // likewise
  double service = 0;  // tokens computed, by weight, on a scale common to all flows
  bool was_cut_short = false;

  // The admission's.
  int pages_promised = 0;
  int tokens_promised = 0;
  bool is_passed_over = false;

  // The composer's.
  size_t next_decode = 0;
  bool oldest_prompt_is_due = false;

  bool is_backlogged() const { return !waiting.empty() || (was_cut_short && !running.empty()); }
};

}  // namespace pagoda
