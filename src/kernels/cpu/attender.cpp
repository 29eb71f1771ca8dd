#include "kernels/cpu/attender.h"

#include <algorithm>
#include <numbers>

namespace pagoda::cpu {
namespace {

constexpr int kTeamRows = 96;      // that share one read of the keys and values, and still fit the L2 cache
constexpr int kTasksAThread = 4;   // the fewest that keep threads evenly busy
constexpr int kShortSegments = 4;  // up to which merging costs more than one thread running late
constexpr int kRowsAhead = 4;

constexpr float kLog2E = std::numbers::log2e_v<float>;

}  // namespace

Attender::Attender(const AttentionShape& shape, float score_scale, const AttentionKernels& kernels, ThreadPool& pool)
    : shape_(shape),
      query_heads_(shape.heads / shape.kv_heads),
      score_scale_(score_scale * kLog2E),
      kernels_(kernels),
      pool_(pool),
      workspaces_(pool.threads()) {}

int Attender::max_team_queries() const { return std::max(1, kTeamRows / query_heads_); }

void Attender::attend(const Job& job) {
  if (should_split(job.plan)) {
    attend_split(job);
  } else {
    attend_whole(job);
  }
}

// Splitting keeps threads busy that would have too few tasks, but costs a second round to merge.
bool Attender::should_split(const AttentionPlan& plan) const {
  const int teams = static_cast<int>(plan.teams().size());
  if (std::ssize(plan.queries()) > max_team_queries()) return false;
  if (teams * shape_.kv_heads > kTasksAThread * pool_.threads()) return false;
  const bool divides_evenly = teams == 1 && shape_.kv_heads % pool_.threads() == 0;
  return plan.most_segments() > (divides_evenly ? kShortSegments : 1);
}

std::span<QueryRow> Attender::load_rows(const Job& job, const AttentionPlan::Team& team, int kv_head, int thread) {
  const size_t count = team.queries.size() * query_heads_;
  const std::span rows(workspaces_[thread].rows.reserve<QueryRow>(count), count);
  const auto source_of = [&](size_t row) {
    return job.qkv[team.queries[row / query_heads_].in_row] + head_of(kv_head, row) * shape_.head_dim;
  };
  for (size_t row = 0; row < count; ++row) {
    if (row + kRowsAhead < count) prefetch(source_of(row + kRowsAhead), shape_.head_dim * sizeof(float));
    const AttentionPlan::Query& query = team.queries[row / query_heads_];
    kernels_.load_query(job.heads[kv_head], {source_of(row), job.query_norm, job.turns.of_token(query.in_row)},
                        score_scale_, rows[row]);
    rows[row].sight = query.sight;
  }
  return rows;
}

void Attender::finish(const Job& job, const AttentionPlan::Query& query, int head,
                      const PartialAttention& total) const {
  const float sink = job.sinks.empty() ? -INFINITY : job.sinks[head] * kLog2E;
  kernels_.finish(total, sink, shape_.head_dim, job.out[query.out_row] + head * shape_.head_dim);
}

// A task is a team and a KV head, through all their segments.
void Attender::attend_whole(const Job& job) {
  pool_.run(shape_.kv_heads * static_cast<int>(job.plan.teams().size()), [&](int task, int thread) {
    const int kv_head = task % shape_.kv_heads;
    const AttentionPlan::Team& team = job.plan.teams()[task / shape_.kv_heads];
    const std::span<QueryRow> rows = load_rows(job, team, kv_head, thread);
    auto* totals = workspaces_[thread].totals.reserve<PartialAttention>(rows.size());
    for (int segment = team.first_segment; segment < team.first_segment + team.segments; ++segment) {
      kernels_.attend_segment(job.heads[kv_head], segment, job.turns.of_span(segment), rows);
      for (size_t row = 0; row < rows.size(); ++row) {
        const Sight& sight = rows[row].sight;
        if (!sight.overlaps(segment * kSegmentTokens, kSegmentTokens)) continue;
        kernels_.merge(totals[row], rows[row].partial, segment == sight.first_segment(), shape_.head_dim);
      }
    }
    for (size_t row = 0; row < rows.size(); ++row) {
      if (const size_t ahead = row + kRowsAhead; ahead < rows.size()) {
        prefetch(job.out[team.queries[ahead / query_heads_].out_row] + head_of(kv_head, ahead) * shape_.head_dim,
                 shape_.head_dim * sizeof(float));
      }
      finish(job, team.queries[row / query_heads_], head_of(kv_head, row), totals[row]);
    }
  });
}

// A task is one segment of a team and a KV head. The segments are merged afterwards, in the same order as above.
void Attender::attend_split(const Job& job) {
  const int teams = static_cast<int>(job.plan.teams().size()), segments = job.plan.most_segments();
  auto* partials = partials_.reserve<PartialAttention>(job.plan.queries().size() * shape_.heads * segments);
  const auto partial_of = [&](const AttentionPlan::Query& query, int head, int segment) -> PartialAttention& {
    return partials[(query.out_row * shape_.heads + head) * segments + segment - query.sight.first_segment()];
  };

  pool_.run(shape_.kv_heads * teams * segments, [&](int task, int thread) {
    const AttentionPlan::Team& team = job.plan.teams()[task / segments % teams];
    if (task % segments >= team.segments) return;
    const int kv_head = task / segments / teams, segment = team.first_segment + task % segments;
    const std::span<QueryRow> rows = load_rows(job, team, kv_head, thread);
    kernels_.attend_segment(job.heads[kv_head], segment, job.turns.of_span(segment), rows);
    for (int row = 0; row < std::ssize(rows); ++row) {
      if (!rows[row].sight.overlaps(segment * kSegmentTokens, kSegmentTokens)) continue;
      kernels_.merge(partial_of(team.queries[row / query_heads_], head_of(kv_head, row), segment), rows[row].partial,
                     true, shape_.head_dim);
    }
  });
  pool_.run(shape_.heads, [&](int head, int /*thread*/) {
    for (const AttentionPlan::Query& query : job.plan.queries()) {
      PartialAttention& total = partial_of(query, head, query.sight.first_segment());
      for (int segment = query.sight.first_segment() + 1; segment <= query.sight.last_segment(); ++segment) {
        kernels_.merge(total, partial_of(query, head, segment), false, shape_.head_dim);
      }
      finish(job, query, head, total);
    }
  });
}

}  // namespace pagoda::cpu
