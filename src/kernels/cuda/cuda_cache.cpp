#include "kernels/cuda/cuda_cache.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/units.h"

namespace pagoda::cuda {

CudaCache::CudaCache(const AttentionShape& shape, const Rope& rope, int pages, Queue& queue)
    : queue_(queue),
      shape_(shape),
      rope_(rope),
      layer_values_(static_cast<size_t>(pages) * Pages{nullptr, shape}.page_values()),
      memory_(queue.allocate<uint16_t>(shape.layers * layer_values_)),
      plan_(shape, queue.card().multiprocessors) {
  reserve_partials(plan_.usual_partials(kMaxSequences));
  if (rope.frequencies.empty()) return;
  frequencies_ = queue.allocate<float>(rope.frequencies.size());
  queue.copy_now(frequencies_.get(), rope.frequencies.data(), rope.frequencies.size() * sizeof(float));
  turn_memory_.reserve(queue, queue.card().batch_tokens * rope.frequencies.size());
}

void CudaCache::begin_step(const Batch& batch) {
  batch_ = &batch;
  staged_plan_.reset();
  if (!batch.copies.empty()) {
    const auto& kernel = queue_.kernels().copy_pages;
    queue_.launch(kernel, {ceil_div(pages_of(0).page_values() / 8, kernel.threads), shape_.layers},
                  {pages_of(0), layer_values_, queue_.stage_varying<PageCopy>(batch.copies),
                   static_cast<int>(batch.copies.size())});
  }

  slots_.clear();
  for (const Chunk& chunk : batch.chunks) {
    for (int at = chunk.position; at < chunk.end(); ++at) slots_.push_back({chunk.table[at / kPageTokens], at});
  }
  staged_slots_ = queue_.stage<Slot>(slots_);
  all_are_drawn_ = batch.draws.size() == slots_.size() &&
                   std::ranges::all_of(batch.draws, [&](const Draw& d) { return d.chunk == &d - batch.draws.data(); });

  if (!frequencies_ || slots_.empty()) return;
  turns_ = turn_memory_.reserve(queue_, slots_.size() * rope_.frequencies.size());
  queue_.launch(queue_.kernels().turns, {static_cast<int>(slots_.size())},
                {staged_slots_, frequencies_.get(), shape_.head_dim / 2, rope_.magnitude, turns_});
}

void CudaCache::store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) {
  const auto& kernel = queue_.kernels().store;
  queue_.launch(
      kernel, {ceil_div(shape_.heads + 2 * shape_.kv_heads, kernel.threads / kWarp), qkv.count},
      {qkv, view_of(query_norm), view_of(key_norm), staged_slots_, turns_, rope_.interleaved, pages_of(layer)});
}

void CudaCache::attend(int layer, Rows qkv, Queries queries, Rows out) {
  if (all_are_drawn_) queries = Queries::kAll;
  if (!staged_plan_ || staged_plan_->queries != queries) staged_plan_ = stage_plan(queries);
  const StagedPlan& plan = *staged_plan_;
  const Partials partials = reserve_partials(plan.partials);

  // Grids are rounded up, so that one graph serves while the contexts grow.
  const Kernels& kernels = queue_.kernels();
  const auto size = std::ranges::lower_bound(kHeadDims, shape_.head_dim) - kHeadDims.begin();
  const auto score_scale = static_cast<float>(std::numbers::log2e / std::sqrt(shape_.head_dim));
  for (const auto& [kernel, tasks] :
       {std::pair(kernels.attend_wide[size], plan.wide), std::pair(kernels.attend_narrow[size], plan.narrow)}) {
    if (tasks.count == 0) continue;
    queue_.launch(kernel, {shape_.kv_heads, static_cast<int>(std::bit_ceil<unsigned>(tasks.count))},
                  {tasks.list, pages_of(layer), qkv, out, partials, score_scale});
  }
  if (plan.partials == 0) return;
  queue_.launch(kernels.merge, {ceil_div(shape_.heads, kernels.merge.threads / kWarp), out.count},
                {plan.ranges, shape_, partials, out});
}

CudaCache::StagedPlan CudaCache::stage_plan(Queries queries) {
  plan_.make(*batch_, queries);
  const Visit* visits = queue_.stage_varying(plan_.visits());
  const PageId* pages = queue_.stage_varying(plan_.pages());
  const auto stage_tasks = [&](std::span<const Task> tasks) {
    const TaskList list{queue_.stage_varying(tasks), static_cast<int>(tasks.size()), visits, pages};
    return StagedTasks{queue_.stage<TaskList>({&list, 1}), list.count};
  };
  return {queries, stage_tasks(plan_.narrow_tasks()), stage_tasks(plan_.wide_tasks()), queue_.stage(plan_.ranges()),
          plan_.partials()};
}

Partials CudaCache::reserve_partials(size_t count) {
  const size_t heads = std::bit_ceil(count) * shape_.heads;
  return {means_.reserve(queue_, heads * shape_.head_dim), log_weights_.reserve(queue_, heads)};
}

}  // namespace pagoda::cuda
