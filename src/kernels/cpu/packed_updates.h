// What adapters add to one matrix, repacked as F16.
#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/low_rank.h"
#include "kernels/cpu/memory.h"

namespace pagoda::cpu {

class PackedUpdates final : public Updates {
 public:
  // One LowRank's `up`, as [panel][rank][output], between two panels of zeros for the stripes that overhang it.
  struct Up {
    int first_output;
    int outputs;
    int first_rank;  // among its adapter's
    int ranks;
    uint16_t* panels;
  };

  // The `down`s of all of an adapter's LowRanks are one matrix, as [ranks of a tile][panel][rank][input].
  struct Adapter {
    int ranks = 0;  // a multiple of kRankTile
    uint16_t* down = nullptr;
    float* scales = nullptr;  // by rank: the update's own, times what brought both halves into F16's range
    std::span<const Up> ups;
  };

  PackedUpdates(std::span<const LowRank> updates, Arena& arena, ThreadPool& pool);

  // Null if the adapter leaves this matrix alone.
  const Adapter* find(int adapter) const {
    return adapter < std::ssize(adapters_) && adapters_[adapter].ranks > 0 ? &adapters_[adapter] : nullptr;
  }
  int most_ranks() const { return most_ranks_; }

 private:
  template <class T>
  T* allocate(size_t count, Arena& arena);

  std::vector<Adapter> adapters_;
  std::vector<Up> ups_;  // by adapter
  int most_ranks_ = 0;
  std::vector<Memory> memory_;
};

}  // namespace pagoda::cpu
