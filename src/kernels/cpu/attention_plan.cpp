#include "kernels/cpu/attention_plan.h"

#include <algorithm>

#include "base/units.h"
#include "kernels/cpu/attention_kernels.h"

namespace pagoda::cpu {

void AttentionPlan::make(const Batch& batch, Queries which, int max_group_queries) {
  queries_.clear();
  groups_.clear();
  chunk_ends_.clear();
  most_segments_ = 0;

  const auto add_query = [&](const Chunk& chunk, int row, int length) {
    const auto table = chunk.table.first(ceil_div(chunk.end(), kPageTokens));
    queries_.push_back({row, static_cast<int>(queries_.size()), length, table});
  };
  int row = 0;
  for (const Chunk& chunk : batch.chunks) {
    for (int position = chunk.position; position < chunk.end(); ++position, ++row) {
      if (which == Queries::kAll) add_query(chunk, row, position + 1);
    }
    chunk_ends_.push_back(row);
  }
  if (which == Queries::kDrawn) {
    for (const Draw& draw : batch.draws) {
      const Chunk& chunk = batch.chunks[draw.chunk];
      add_query(chunk, chunk_ends_[draw.chunk] - 1, chunk.end());
    }
  }

  // Sorting by table puts side by side the sequences that share the most pages.
  std::ranges::sort(queries_, [](const Query& a, const Query& b) {
    const bool same_table = a.table.data() == b.table.data() && a.table.size() == b.table.size();
    const auto order = same_table ? std::strong_ordering::equal
                                  : std::lexicographical_compare_three_way(a.table.begin(), a.table.end(),
                                                                           b.table.begin(), b.table.end());
    return order != 0 ? order < 0 : a.in_row < b.in_row;
  });

  const int count = static_cast<int>(queries_.size());
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && end - first < max_group_queries && queries_[end].table[0] == queries_[first].table[0]) ++end;
    add_group(first, end);
  }
}

void AttentionPlan::add_group(int first, int end) {
  int length = 0;
  for (int query = first; query < end; ++query) length = std::max(length, queries_[query].length);
  groups_.push_back({first, end - first, ceil_div(length, kSegmentTokens)});
  most_segments_ = std::max(most_segments_, groups_.back().segments);
}

}  // namespace pagoda::cpu
