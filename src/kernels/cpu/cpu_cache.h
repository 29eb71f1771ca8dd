// The pool's pages in host memory, and attention over them shared between threads.
#pragma once

#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/attention_kernels.h"
#include "kernels/cpu/attention_plan.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/thread_pool.h"

namespace pagoda::cpu {

// An extent holds its pages for all layers in one piece, so an extent that was never used costs no memory.
class CpuCache final : public KvCache {
 public:
  CpuCache(const AttentionShape& shape, Rope rope, int pages, InstructionSet set, ThreadPool& pool);

  void begin_step(const Batch& batch) override;
  void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) override;
  void attend(int layer, Rows qkv, Queries queries, Rows out) override;

 private:
  struct Slot {
    PageId page;
    int position;
  };

  struct Workspace {
    Scratch rows;
    Scratch totals;
  };

  HeadPages head_pages(int layer, int kv_head) const;
  void grow_resident(size_t bytes);
  void reach(PageId page);
  void copy_page(const PageCopy& copy);
  void compute_turns(int token);
  std::span<QueryRow> load_rows(std::span<const AttentionPlan::Query> queries, int kv_head, Rows qkv, int thread);
  void attend_whole(int layer, Rows qkv, const AttentionPlan& plan, Rows out);
  void attend_split(int layer, Rows qkv, const AttentionPlan& plan, Rows out);

  AttentionShape shape_;
  int group_heads_;  // query heads for each KV head
  Rope rope_;
  AttentionKernels kernels_;
  ThreadPool& pool_;
  size_t head_values_;  // in one extent: the keys and values of one head in one layer
  size_t extent_values_;
  size_t arena_bytes_;
  Memory pages_;
  size_t resident_bytes_ = 0;

  std::vector<Slot> slots_;   // of the step's tokens
  std::vector<float> turns_;  // likewise: RoPE's cosines and sines
  AttentionPlan all_;
  AttentionPlan drawn_;
  std::vector<Workspace> workspaces_;  // one a thread
  Scratch partials_;
};

std::unique_ptr<KvCache> make_cpu_cache(const CacheSpec& spec, PageArena& arena, InstructionSet set, ThreadPool& pool);

}  // namespace pagoda::cpu
