// Divides a step's attention into groups of tokens that read the same pages.
#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"

namespace pagoda::cpu {

class AttentionPlan {
 public:
  struct Query {
    int in_row;
    int out_row;
    int length;  // how many tokens it sees
    std::span<const PageId> table;
  };

  // Consecutive queries: a piece of a prompt, or sequences with a common prefix.
  struct Group {
    int first;
    int count;
    int segments;  // that the longest of them reaches into
  };

  void make(const Batch& batch, Queries which, int max_group_queries);

  std::span<const Query> queries() const { return queries_; }
  std::span<const Group> groups() const { return groups_; }
  int most_segments() const { return most_segments_; }

 private:
  void add_group(int first, int end);

  std::vector<Query> queries_;
  std::vector<Group> groups_;
  std::vector<int> chunk_ends_;  // in rows
  int most_segments_ = 0;
};

}  // namespace pagoda::cpu
