// Shares a matrix product between threads.
#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/packed_matrix.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/vector_kernels.h"

namespace pagoda::cpu {

class Multiplier {
 public:
  struct Factor {
    const Linear* linear;
    Epilogue epilogue;
    Activation activation = Activation::kSilu;
  };

  Multiplier(const VectorKernels& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), normalized_(pool.threads()) {}

  // Multiplies norm(in) by each factor in turn, into the same `out`. The factors' parts have the same shapes.
  void multiply(Rows in, const Norm& norm, std::span<const Factor> factors, Rows out);

 private:
  // The input in the form that one type of weights reads.
  struct Encoded {
    Scratch scratch;
    std::byte* data = nullptr;  // null if no factor has this type
    size_t token_bytes = 0;
  };

  void encode(Rows in, const Norm& norm, std::span<const Factor> factors);
  void multiply_stripe(const Factor& factor, int stripe, int first_token, Rows out) const;

  const VectorKernels& kernels_;
  ThreadPool& pool_;
  std::array<Encoded, kDTypes.size()> encoded_;
  std::vector<Scratch> normalized_;  // one row a thread
};

}  // namespace pagoda::cpu
