// The table of this folder's kernels, compiled once for each instruction set.
#include "kernels/cpu/vector/float_tile.h"
#include "kernels/cpu/vector/logits.h"
#include "kernels/cpu/vector/product.h"
#include "kernels/cpu/vector/quantized_tile.h"
#include "kernels/cpu/vector/rows.h"

namespace pagoda::cpu::PAGODA_ISA {

VectorKernels vector_kernels(InstructionSet set) {
  VectorKernels kernels{
      .normalize = normalize,
      .find_above = find_above,
      .maximum = maximum,
      .exponentiate = exponentiate,
      .sum_from = sum_from,
  };
  for (size_t type = 0; type < kDTypes.size(); ++type) {
    kernels.products[type] = visit_type(kDTypes[type].type, [&]<DType kType>() {
      if constexpr (is_quantized(kType)) {
        return Product<QuantizedTile<kType>>::kernel();
      } else {
        using Bf16Tile = FloatTile<kType, kType == DType::kBF16 && kHas32Registers>;
        return set == InstructionSet::kAvx512Bf16 ? Product<Bf16Tile>::kernel() : Product<FloatTile<kType>>::kernel();
      }
    });
  }
  return kernels;
}

}  // namespace pagoda::cpu::PAGODA_ISA
