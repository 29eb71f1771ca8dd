// One model's view of the arena, and the launches that write and read its pages.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/attention_plan.h"
#include "kernels/cuda/device_arena.h"

namespace pagoda::cuda {

// Where partial results wait to be merged. Models take turns, so all caches share it.
class PartialsRoom {
 public:
  explicit PartialsRoom(Queue& queue) : queue_(queue) {}

  Partials reserve(size_t count, const AttentionShape& shape);

 private:
  Queue& queue_;
  Scratch<float> means_;
  Scratch<float> log_weights_;
};

class CudaCache final : public KvCache {
 public:
  CudaCache(const CacheSpec& spec, DeviceArena& arena, PartialsRoom& partials, Queue& queue);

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

  struct Group {
    int window = kNoWindow;
    const PageId* token_pages = nullptr;  // of the step
    std::optional<StagedPlan> plan;       // likewise
  };

  struct Rotation {
    Memory<float> frequencies;  // none for no rotation
    float magnitude = 1;
    bool interleaved = false;
    Scratch<Turn> memory;
    Turn* turns = nullptr;  // of the step
  };

  struct Layer {
    Pages pages;
    int group;
    int rope;
    Memory<float> sinks;
    Memory<float> first, mean, balance;  // its KeyProfile, if keys are quantised
    Centres centres;
  };

  void copy_pages(std::span<const PageCopy> copies);
  void stage_tokens(const Batch& batch);
  void make_centres(int spans);
  void make_turns(Rotation& rotation, const int* positions, int count);
  const StagedPlan& plan_for(int group, Queries queries);

  Queue& queue_;
  DeviceArena& arena_;
  PartialsRoom& partials_;
  AttentionShape shape_;
  float score_scale_;
  std::vector<Layer> layers_;
  std::vector<Group> groups_;
  std::vector<Rotation> rotations_;
  AttentionPlan plan_;
  Scratch<uint16_t> centres_;
  int centred_spans_ = 0;

  // Of the step.
  const Batch* batch_ = nullptr;
  bool all_are_drawn_ = false;
  std::vector<int> positions_;
  std::vector<PageId> token_pages_;
  const int* staged_positions_ = nullptr;
};

}  // namespace pagoda::cuda
