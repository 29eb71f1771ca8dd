// Shares one layer's attention between threads.
#pragma once

#include <vector>

#include "kernels/cpu/attention_plan.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/turn_table.h"

namespace pagoda::cpu {

// The CPU does not foresee reads that jump from row to row.
inline void prefetch(const void* first, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kCacheLineBytes) __builtin_prefetch(static_cast<const std::byte*>(first) + at);
}

class Attender {
 public:
  struct Job {
    std::span<const KvHead> heads;
    std::span<const float> sinks;  // none, or one a query head
    const Norm& query_norm;
    const TurnTable& turns;
    const AttentionPlan& plan;
    Rows qkv;
    Rows out;
  };

  Attender(const AttentionShape& shape, float score_scale, const AttentionKernels& kernels, ThreadPool& pool);

  int max_team_queries() const;
  void attend(const Job& job);

 private:
  struct Workspace {
    Scratch rows;
    Scratch totals;
  };

  int head_of(int kv_head, size_t row) const { return kv_head * query_heads_ + static_cast<int>(row) % query_heads_; }

  bool should_split(const AttentionPlan& plan) const;
  std::span<QueryRow> load_rows(const Job& job, const AttentionPlan::Team& team, int kv_head, int thread);
  void finish(const Job& job, const AttentionPlan::Query& query, int head, const PartialAttention& total) const;
  void attend_whole(const Job& job);
  void attend_split(const Job& job);

  AttentionShape shape_;
  int query_heads_;  // for each KV head
  float score_scale_;
  const AttentionKernels& kernels_;
  ThreadPool& pool_;
  std::vector<Workspace> workspaces_;  // one a thread
  Scratch partials_;
};

}  // namespace pagoda::cpu
