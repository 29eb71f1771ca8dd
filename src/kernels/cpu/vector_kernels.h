// The inner loops, each the work of one thread. `vector/` holds their one source, compiled for each instruction set.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/low_rank.h"
#include "kernels/cpu/product_kernel.h"

namespace pagoda::cpu {

struct VectorKernels {
  ProductKernels products;

  void (*normalize)(const float* in, int width, const Norm& norm, float* out);
  // out = in × factor, or if it `adds`, out += in × factor
  void (*scale)(const float* in, int width, float factor, bool adds, float* out);

  void (*reduce)(const Reduction& reduction, Rows in, int rank);
  int (*expand)(std::span<const Expansion> expansions, const StripeBiases& biases);

  // The first index from `from` on whose value is over `floor`, or the size.
  int (*find_above)(std::span<const float> values, int from, float floor);
  float (*maximum)(std::span<const float> values);
  // out = exp((logits − max) × scale)
  void (*exponentiate)(std::span<const float> logits, float max, float scale, float* out);
  // The sum of the values that reach `floor`.
  float (*sum_from)(std::span<const float> values, float floor);
};

namespace avx2 {
VectorKernels vector_kernels(InstructionSet set);
}
namespace avx2_vnni {
VectorKernels vector_kernels(InstructionSet set);
}
namespace avx512 {
VectorKernels vector_kernels(InstructionSet set);
}

}  // namespace pagoda::cpu
