// The pool's pages in VRAM, and the launches that write and read them.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/queue.h"

namespace pagoda::cuda {

class CudaCache final : public KvCache {
 public:
  CudaCache(const AttentionShape& shape, const Rope& rope, int pages, Queue& queue);

  void begin_step(const Batch& batch) override;
  void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) override;
  void attend(int layer, Rows qkv, Queries queries, Rows out) override;

 private:
  struct StagedTasks {
    const TaskList* list;
    int count;
  };

  // A plan as the device has it.
  struct StagedPlan {
    Queries queries;
    StagedTasks narrow;
    StagedTasks wide;
    const PartialRange* ranges;
    int partials;
  };

  Pages pages_of(int layer) const { return {memory_.get() + layer * layer_values_, shape_}; }
  StagedPlan stage_plan(Queries queries);
  Partials reserve_partials(size_t count);

  Queue& queue_;
  AttentionShape shape_;
  Rope rope_;
  size_t layer_values_;
  Memory<uint16_t> memory_;
  Memory<float> frequencies_;
  Scratch<Turn> turn_memory_;
  Scratch<float> means_;
  Scratch<float> log_weights_;
  AttentionPlan plan_;

  // Of the step.
  const Batch* batch_ = nullptr;
  bool all_are_drawn_ = false;
  std::vector<Slot> slots_;
  const Slot* staged_slots_ = nullptr;
  Turn* turns_ = nullptr;
  std::optional<StagedPlan> staged_plan_;
};

}  // namespace pagoda::cuda
