#include "kernels/cpu/cpu_cache.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/units.h"

namespace pagoda::cpu {
namespace {

constexpr size_t kReadyBytes = 80 << 20;  // of the arena, resident before the first request

constexpr int kGroupRows = 96;    // that share one read of the keys and values, and still fit the L2 cache
constexpr int kStoreTokens = 16;  // in one task
constexpr int kTasksAThread = 4;  // the fewest that keep threads evenly busy

AttentionKernels kernels_for(InstructionSet set) {
  if (set == InstructionSet::kAvx2) return avx2::attention_kernels();
  if (set == InstructionSet::kAvx2Vnni) return avx2_vnni::attention_kernels();
  return avx512::attention_kernels();
}

}  // namespace

std::unique_ptr<KvCache> make_cpu_cache(const CacheSpec& spec, PageArena& arena, InstructionSet set, ThreadPool& pool) {
  return std::make_unique<CpuCache>(spec.shape, spec.ropes[0], arena.shape().pages, set, pool);  // SCAFFOLD
}

CpuCache::CpuCache(const AttentionShape& shape, Rope rope, int pages, InstructionSet set, ThreadPool& pool)
    : shape_(shape),
      group_heads_(shape.heads / shape.kv_heads),
      rope_(std::move(rope)),
      kernels_(kernels_for(set)),
      pool_(pool),
      head_values_(2 * kExtentPages * kPageTokens * shape.head_dim),
      extent_values_(head_values_ * shape.layers * shape.kv_heads),
      arena_bytes_(ceil_div(pages, kExtentPages) * extent_values_ * sizeof(uint16_t)),
      pages_(map_memory(arena_bytes_)),
      workspaces_(pool.threads()) {
  grow_resident(kReadyBytes);
}

void CpuCache::grow_resident(size_t bytes) {
  bytes = std::min(bytes, arena_bytes_);
  if (bytes <= resident_bytes_) return;
  make_resident({pages_.get() + resident_bytes_, pages_.get() + bytes}, pool_);
  resident_bytes_ = bytes;
}

// The pool hands out the lowest pages first. A page lies all over its extent, so this stays an extent ahead, and each
// new page pays for a share of it and not one for the whole.
void CpuCache::reach(PageId page) {
  const size_t page_bytes = extent_values_ / kExtentPages * sizeof(uint16_t);
  grow_resident((index_of(page) + kExtentPages) * page_bytes);
}

HeadPages CpuCache::head_pages(int layer, int kv_head) const {
  auto* first = reinterpret_cast<uint16_t*>(pages_.get()) + (layer * shape_.kv_heads + kv_head) * head_values_;
  return {first, extent_values_, shape_.head_dim};
}

void CpuCache::begin_step(const Batch& batch) {
  for (const PageCopy& copy : batch.copies) copy_page(copy);

  slots_.clear();
  for (const Chunk& chunk : batch.chunks) {
    for (int position = chunk.position; position < chunk.end(); ++position) {
      slots_.push_back({chunk.table[position / kPageTokens], position});
      reach(slots_.back().page);
    }
  }
  turns_.resize(slots_.size() * shape_.head_dim);
  pool_.run(static_cast<int>(slots_.size()), [&](int token, int /*thread*/) { compute_turns(token); });

  const int group_queries = std::max(1, kGroupRows / group_heads_);
  all_.make(batch, Queries::kAll, group_queries);
  drawn_.make(batch, Queries::kDrawn, group_queries);
}

// Keys lie across the slots, so all of them are copied. Those past `copy.tokens` are masked until they are written.
void CpuCache::copy_page(const PageCopy& copy) {
  reach(copy.to);
  pool_.run(shape_.layers * shape_.kv_heads, [&](int head, int /*thread*/) {
    const HeadPages pages = head_pages(head / shape_.kv_heads, head % shape_.kv_heads);
    std::copy_n(pages.keys(copy.from), kPageTokens * shape_.head_dim, pages.keys(copy.to));
    std::copy_n(pages.values(copy.from), copy.tokens * shape_.head_dim, pages.values(copy.to));
  });
}

void CpuCache::compute_turns(int token) {
  float* turns = &turns_[token * shape_.head_dim];
  const size_t pairs = rope_.frequencies.size();
  for (size_t pair = 0; pair < pairs; ++pair) {
    const float angle = static_cast<float>(slots_[token].position) * rope_.frequencies[pair];
    turns[pair] = std::cos(angle) * rope_.magnitude;
    turns[pairs + pair] = std::sin(angle) * rope_.magnitude;
  }
}

void CpuCache::store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) {
  const int head_dim = shape_.head_dim;
  const auto prepare = [&](int token, int head, const Norm& norm) {
    float* values = qkv[token] + head * head_dim;
    if (norm.scales) kernels_.normalize(values, head_dim, norm, values);
    if (!rope_.frequencies.empty()) kernels_.rotate(values, head_dim, &turns_[token * head_dim], rope_.interleaved);
    return values;
  };
  // Whole rows are the quickest to read, but a few tokens are too few to share out.
  const int task_heads = qkv.count > kStoreTokens * pool_.threads() ? shape_.kv_heads : 1;
  const int head_tasks = shape_.kv_heads / task_heads;
  pool_.run(ceil_div(qkv.count, kStoreTokens) * head_tasks, [&](int task, int /*thread*/) {
    const int first_head = task % head_tasks, first_token = task / head_tasks * kStoreTokens;
    for (int token = first_token; token < std::min(qkv.count, first_token + kStoreTokens); ++token) {
      const Slot slot = slots_[token];
      for (int head = first_head * group_heads_; head < (first_head + task_heads) * group_heads_; ++head) {
        prepare(token, head, query_norm);
      }
      for (int head = first_head; head < first_head + task_heads; ++head) {
        const float* key = prepare(token, shape_.heads + head, key_norm);
        const float* value = key + shape_.kv_heads * head_dim;
        kernels_.store_token(key, value, head_pages(layer, head), slot.page, slot.position % kPageTokens);
      }
    }
  });
}

void CpuCache::attend(int layer, Rows qkv, Queries queries, Rows out) {
  const AttentionPlan& plan = queries == Queries::kAll ? all_ : drawn_;
  const int tasks = static_cast<int>(plan.groups().size()) * shape_.kv_heads;
  const bool few_rows = static_cast<int>(plan.queries().size()) * group_heads_ <= kGroupRows;
  if (few_rows && plan.most_segments() > 1 && tasks <= kTasksAThread * pool_.threads()) {
    attend_split(layer, qkv, plan, out);
  } else {
    attend_whole(layer, qkv, plan, out);
  }
}

// Scores are in units of log 2, so that the softmax takes powers of two.
std::span<QueryRow> CpuCache::load_rows(std::span<const AttentionPlan::Query> queries, int kv_head, Rows qkv,
                                        int thread) {
  const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(shape_.head_dim));
  const size_t count = queries.size() * group_heads_;
  const std::span rows(workspaces_[thread].rows.reserve<QueryRow>(count), count);
  QueryRow* row = rows.data();
  for (const AttentionPlan::Query& query : queries) {
    for (int head = 0; head < group_heads_; ++head, ++row) {
      const float* values = qkv[query.in_row] + (kv_head * group_heads_ + head) * shape_.head_dim;
      std::transform(values, values + shape_.head_dim, row->query, [scale](float value) { return value * scale; });
      row->table = query.table;
      row->length = query.length;
    }
  }
  return rows;
}

// A task is a group and a KV head, through all their segments.
void CpuCache::attend_whole(int layer, Rows qkv, const AttentionPlan& plan, Rows out) {
  const int groups = static_cast<int>(plan.groups().size());
  pool_.run(shape_.kv_heads * groups, [&](int task, int thread) {
    const int kv_head = task % shape_.kv_heads;
    const AttentionPlan::Group& group = plan.groups()[task / shape_.kv_heads];
    const auto queries = plan.queries().subspan(group.first, group.count);
    const std::span<QueryRow> rows = load_rows(queries, kv_head, qkv, thread);
    auto* totals = workspaces_[thread].totals.reserve<PartialAttention>(rows.size());
    for (int segment = 0; segment < group.segments; ++segment) {
      kernels_.attend_segment(head_pages(layer, kv_head), segment, rows);
      for (size_t row = 0; row < rows.size(); ++row) {
        if (rows[row].length <= segment * kSegmentTokens) continue;
        kernels_.merge(totals[row], rows[row].partial, segment == 0, shape_.head_dim);
      }
    }
    for (int row = 0; row < std::ssize(rows); ++row) {
      const int head = kv_head * group_heads_ + row % group_heads_;
      kernels_.finish(totals[row], shape_.head_dim, out[queries[row / group_heads_].out_row] + head * shape_.head_dim);
    }
  });
}

// A task is one segment of a group and a KV head. The segments are merged afterwards, in the same order as above.
void CpuCache::attend_split(int layer, Rows qkv, const AttentionPlan& plan, Rows out) {
  const int groups = static_cast<int>(plan.groups().size());
  const int segments = plan.most_segments();
  auto* partials = partials_.reserve<PartialAttention>(plan.queries().size() * shape_.heads * segments);
  const auto partials_of = [&](int query, int head) { return partials + (query * shape_.heads + head) * segments; };

  pool_.run(shape_.kv_heads * groups * segments, [&](int task, int thread) {
    const int kv_head = task / segments / groups;
    const int segment = task % segments;
    const AttentionPlan::Group& group = plan.groups()[task / segments % groups];
    if (segment >= group.segments) return;
    const auto rows = load_rows(plan.queries().subspan(group.first, group.count), kv_head, qkv, thread);
    kernels_.attend_segment(head_pages(layer, kv_head), segment, rows);
    for (int row = 0; row < std::ssize(rows); ++row) {
      PartialAttention* partial =
          partials_of(group.first + row / group_heads_, kv_head * group_heads_ + row % group_heads_);
      kernels_.merge(partial[segment], rows[row].partial, true, shape_.head_dim);
    }
  });
  pool_.run(shape_.heads, [&](int head, int /*thread*/) {
    for (int index = 0; index < std::ssize(plan.queries()); ++index) {
      const AttentionPlan::Query& query = plan.queries()[index];
      PartialAttention* partial = partials_of(index, head);
      for (int segment = 1; segment * kSegmentTokens < query.length; ++segment) {
        kernels_.merge(partial[0], partial[segment], false, shape_.head_dim);
      }
      kernels_.finish(partial[0], shape_.head_dim, out[query.out_row] + head * shape_.head_dim);
    }
  });
}

}  // namespace pagoda::cpu
