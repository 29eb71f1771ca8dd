// Applies each row's adapter in a product. `reduce` takes the rows down to their ranks beforehand, and `expand` brings
// them up again a stripe at a time, as a bias of each row's own.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/cpu/packed_matrix.h"
#include "kernels/cpu/packed_updates.h"
#include "kernels/cpu/vector_kernels.h"

namespace pagoda::cpu {

class Adapters {
 public:
  using ByFactor = std::array<const Updates*, 2>;  // null where there are none

  Adapters(const VectorKernels& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool), rooms_(pool.threads()) {}

  void use(std::span<const int> adapters);

  // Lists the work for a product of `tokens` rows. Returns whether there is any.
  bool plan(const ByFactor& updates, int tokens);
  void reduce(Rows in);

  // Adds their updates to the bias of `output`, whose rows start at `first_token`. Returns what the next stripe's will
  // read. Both are valid until the thread's next call.
  std::span<const Stretch> expand(int factor, const Stripe& stripe, int first_token, Output& output, int thread);

 private:
  // The rows of one adapter, which read its weights together wherever they are in the batch.
  struct Group {
    int adapter;
    std::span<const int> tokens;  // ascending
  };

  struct Room {
    Scratch biases, stretches;
  };

  void plan_factor(int factor, const PackedUpdates& updates, int tokens);

  const VectorKernels& kernels_;
  ThreadPool& pool_;
  std::vector<int> tokens_;  // by adapter
  std::vector<Group> groups_;
  std::vector<Reduction> reductions_;
  std::array<std::vector<Expansion>, 2> expansions_;  // by factor
  std::array<Scratch, 2> reduced_;                    // likewise
  std::vector<Room> rooms_;                           // one a thread
};

}  // namespace pagoda::cpu
