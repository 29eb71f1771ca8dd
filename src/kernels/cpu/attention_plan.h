// Divides a step's attention, for one group of layers, into teams of queries that read the same pages.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/attention_kernels.h"

namespace pagoda::cpu {

class AttentionPlan {
 public:
  struct Query {
    int in_row;
    int out_row;
    Sight sight;
  };

  // Consecutive queries: a piece of a prompt, or sequences with a common prefix.
  struct Team {
    std::span<const Query> queries;
    int first_segment;  // that any of them sees
    int segments;
  };

  void make(const Batch& batch, Queries which, const LayerAttention& layer, int max_team_queries);

  std::span<const Query> queries() const { return queries_; }
  std::span<const Team> teams() const { return teams_; }
  int most_segments() const { return most_segments_; }

 private:
  // The queries of one chunk, given by the first.
  struct Run {
    Query first;
    int count;
  };

  void list_runs(const Batch& batch, Queries which, int group, int window);
  void add_team(std::span<const Query> queries);

  std::vector<int> chunk_rows_;  // where each starts
  std::vector<Run> runs_;
  std::vector<Query> queries_;
  std::vector<Team> teams_;
  int most_segments_ = 0;
};

}  // namespace pagoda::cpu
