// Applies norms to rows.
#pragma once

#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/vector_kernels.h"

namespace pagoda::cpu {

// Calls `work(row, thread)` for each of `count` rows. One row is too little to hand to another thread.
template <class Work>
void for_rows(ThreadPool& pool, int count, const Work& work) {
  pool.run((count + 1) / 2, [&](int pair, int thread) {
    for (int row = 2 * pair; row < std::min(count, 2 * pair + 2); ++row) work(row, thread);
  });
}

class Normalizer {
 public:
  Normalizer(const VectorKernels& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool), own_(pool.threads()) {}

  void normalize(Rows in, const Norm& norm, float scale, Rows out, Write write);

  // Both are valid until their next call, which for `row` is the next on the same thread.
  Rows rows(Rows in, const Norm& norm);
  const float* row(const float* in, int width, const Norm& norm, int thread);

 private:
  const VectorKernels& kernels_;
  ThreadPool& pool_;
  Scratch all_;
  std::vector<Scratch> own_;  // one row a thread
};

}  // namespace pagoda::cpu
