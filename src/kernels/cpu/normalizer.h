// Applies norms to rows.
#pragma once

#include <algorithm>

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
  Normalizer(const VectorKernels& kernels, ThreadPool& pool) : kernels_(kernels), pool_(pool) {}

  void normalize(Rows in, const Norm& norm, float scale, Rows out, Write write);

  // Valid until the next call.
  Rows normalized(Rows in, const Norm& norm);

  // Calls `use(index, row)` with each normalised row, on any thread. If it `keeps` them, it returns them as above.
  template <class Use>
  Rows visit(Rows in, const Norm& norm, bool keeps, const Use& use) {
    const Rows out = norm.scales ? scratch_.rows(keeps ? in.count : pool_.threads(), in.width) : in;
    for_rows(pool_, in.count, [&](int index, int thread) {
      float* row = out[keeps || !norm.scales ? index : thread];
      if (norm.scales) kernels_.normalize(in[index], in.width, norm, row);
      use(index, row);
    });
    return out;
  }

 private:
  const VectorKernels& kernels_;
  ThreadPool& pool_;
  Scratch scratch_;
};

}  // namespace pagoda::cpu
