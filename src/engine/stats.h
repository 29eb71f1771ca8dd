// What the engine tells of its work and its pool.
#pragma once

#include <cstdint>
#include <vector>

#include "base/histogram.h"
#include "base/share.h"

namespace pagoda {

struct WorkStats {
  int requests_running = 0;
  int requests_waiting = 0;
  uint64_t prompt_tokens = 0;         // counted with a request's first token; resuming after preemption adds nothing
  uint64_t cached_prompt_tokens = 0;  // those of them that needed no computing
  uint64_t computed_tokens = 0;       // all that went through the model
  uint64_t generated_tokens = 0;
  uint64_t preemptions = 0;
  uint64_t steps = 0;
};

struct AdapterStats {
  int requests_running = 0;
  int requests_waiting = 0;
};

struct ModelStats : WorkStats {
  std::vector<AdapterStats> adapters;
  Histogram step_sequences;
  Histogram step_tokens;
  Histogram step_seconds{.first_bound = 0.001};
};

struct UserStats {
  UserId user{};
  int pages_in_use = 0;
  int pages_cached = 0;
  int requests_running = 0;
  int requests_waiting = 0;
  double waiting_seconds = 0;  // since the oldest of those that wait was submitted
};

inline constexpr int kMaxUserStats = 256;

// What it inherits are the sums over all models.
struct EngineStats : WorkStats {
  std::vector<ModelStats> models;
  std::vector<UserStats> users;  // that have requests or pages: the kMaxUserStats busiest; may lag a few steps

  // The first three add up to the pool.
  int pages_free = 0;
  int pages_in_use = 0;
  int pages_cached = 0;
  int pages_shared = 0;        // those in use that several sequences hold
  int64_t pages_saved = 0;     // how many more would be in use if nothing were shared
  int64_t unfilled_slots = 0;  // in the pages in use, of which each has kPageTokens

  uint64_t pool_bytes = 0;  // of the pages in use or cached
  uint64_t host_bytes = 0;
  uint64_t disk_bytes = 0;  // of all entries in the folder, whoever wrote them

  // In pages.
  uint64_t copies_on_write = 0;
  uint64_t restored_from_host = 0;
  uint64_t restored_from_disk = 0;
  uint64_t evictions = 0;
  Histogram eviction_age_seconds;  // since the page was last in use
};

}  // namespace pagoda
