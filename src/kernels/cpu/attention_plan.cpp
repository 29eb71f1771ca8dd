#include "kernels/cpu/attention_plan.h"

#include <algorithm>

#include "base/units.h"

namespace pagoda::cpu {
namespace {

int window_begin(int end, int window) { return window == 0 ? 0 : std::max(0, end - window); }

// Whether the first page that both reach is the same one.
bool share_pages(const Sight& a, const Sight& b) {
  const int page = std::max(a.first_page, b.first_page);
  const size_t in_a = page - a.first_page, in_b = page - b.first_page;
  return in_a < a.pages.size() && in_b < b.pages.size() && a.pages[in_a] == b.pages[in_b];
}

}  // namespace

void AttentionPlan::make(const Batch& batch, Queries which, const LayerAttention& layer, int max_team_queries) {
  list_runs(batch, which, layer.group, layer.window);

  // Sorting by table puts side by side the sequences that share the most pages.
  std::ranges::sort(runs_, [](const Run& a, const Run& b) {
    return std::ranges::lexicographical_compare(a.first.sight.pages, b.first.sight.pages);
  });
  queries_.clear();
  for (auto [query, count] : runs_) {
    for (; count > 0; --count, ++query.in_row, ++query.out_row, ++query.sight.end) {
      query.sight.begin = window_begin(query.sight.end, layer.window);
      queries_.push_back(query);
    }
  }

  teams_.clear();
  most_segments_ = 0;
  for (std::span<const Query> rest = queries_; !rest.empty();) {
    const int most = std::min(static_cast<int>(rest.size()), max_team_queries);
    int count = 1;
    while (count < most && share_pages(rest[0].sight, rest[count].sight)) ++count;
    add_team(rest.first(count));
    rest = rest.subspan(count);
  }
}

void AttentionPlan::list_runs(const Batch& batch, Queries which, int group, int window) {
  runs_.clear();
  const auto add_run = [&](const Chunk& chunk, int in_row, int out_row, int count) {
    const int first_end = chunk.end() - count + 1;
    const int first_page = window_begin(first_end, window) / kPageTokens;
    const auto pages = chunk.table_of(group).first(ceil_div(chunk.end(), kPageTokens)).subspan(first_page);
    runs_.push_back({{in_row, out_row, {.pages = pages, .first_page = first_page, .end = first_end}}, count});
  };
  chunk_rows_.assign(1, 0);
  for (const Chunk& chunk : batch.chunks) {
    const int row = chunk_rows_.back(), count = static_cast<int>(chunk.tokens.size());
    if (which == Queries::kAll) add_run(chunk, row, row, count);
    chunk_rows_.push_back(row + count);
  }
  if (which == Queries::kAll) return;
  for (const Draw& draw : batch.draws) {
    add_run(batch.chunks[draw.chunk], chunk_rows_[draw.chunk + 1] - 1, static_cast<int>(runs_.size()), 1);
  }
}

void AttentionPlan::add_team(std::span<const Query> queries) {
  int first = queries[0].sight.first_segment(), last = first;
  for (const Query& query : queries) {
    first = std::min(first, query.sight.first_segment());
    last = std::max(last, query.sight.last_segment());
  }
  teams_.push_back({queries, first, last - first + 1});
  most_segments_ = std::max(most_segments_, teams_.back().segments);
}

}  // namespace pagoda::cpu
