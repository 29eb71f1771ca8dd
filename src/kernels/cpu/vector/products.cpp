// The product for each type of weights, compiled once for each instruction set.
#include "kernels/cpu/vector/float_tile.h"
#include "kernels/cpu/vector/product.h"
#include "kernels/cpu/vector/quantized_tile.h"

namespace pagoda::cpu::PAGODA_ISA {

ProductKernels product_kernels(InstructionSet set) {
  ProductKernels kernels{};
  for (size_t type = 0; type < kDTypes.size(); ++type) {
    kernels[type] = visit_type(kDTypes[type].type, [&]<DType kType>() {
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
