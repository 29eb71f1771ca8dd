// The table of this folder's kernels, compiled once for each instruction set.
#include "kernels/cpu/vector/logits.h"
#include "kernels/cpu/vector/rows.h"

namespace pagoda::cpu::PAGODA_ISA {

VectorKernels vector_kernels(InstructionSet set) {
  return {
      .products = product_kernels(set),
      .normalize = normalize,
      .find_above = find_above,
      .maximum = maximum,
      .exponentiate = exponentiate,
      .sum_from = sum_from,
  };
}

}  // namespace pagoda::cpu::PAGODA_ISA
