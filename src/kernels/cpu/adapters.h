// Applies each row's adapter in a product. `reduce` takes the rows down to their ranks beforehand, and `expand` brings
// them up again a stripe at a time, as a bias of each row's own.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/packed_matrix.h"
#include "kernels/cpu/packed_updates.h"
#include "kernels/cpu/vector_kernels.h"

namespace pagoda::cpu {

class Adapters {
 public:
  Adapters(const VectorKernels& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool), biases_(pool.threads()) {}

  void use(std::span<const int> adapters);
  bool apply_to(const Updates* updates) const;

  void reduce(const PackedUpdates& updates, Rows in, Rows reduced);

  // The bias of `output`, whose rows start at `first_token`, plus their updates. Valid until the thread's next call.
  Rows expand(const PackedUpdates& updates, Rows reduced, const Stripe& stripe, int first_token, const Output& output,
              int thread);

 private:
  // The rows of one adapter, which read its weights together wherever they are in the batch.
  struct Group {
    int adapter;
    std::span<const int> tokens;  // ascending

    std::span<const int> within(int first, int count) const;
  };

  const VectorKernels& kernels_;
  ThreadPool& pool_;
  std::vector<int> tokens_;  // by adapter
  std::vector<Group> groups_;
  std::vector<Reduction> reductions_;
  std::vector<Scratch> biases_;  // one a thread
};

}  // namespace pagoda::cpu
