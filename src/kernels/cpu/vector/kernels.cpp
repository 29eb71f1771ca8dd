// The table of this folder's kernels, compiled once for each instruction set.
#include "kernels/cpu/vector/logits.h"
#include "kernels/cpu/vector/low_rank.h"
#include "kernels/cpu/vector/rows.h"
#include "kernels/cpu/vector_kernels.h"

namespace pagoda::cpu::PAGODA_ISA {

VectorKernels vector_kernels(InstructionSet set) {
  return {
      .products = product_kernels(set),
      .normalize = normalize,
      .scale = scale_row,
      .reduce = reduce,
      .expand = expand,
      .find_above = find_above,
      .maximum = maximum,
      .exponentiate = exponentiate,
      .sum_from = sum_from,
  };
}

}  // namespace pagoda::cpu::PAGODA_ISA
