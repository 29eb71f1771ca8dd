// Rounds a model's float weights to a quantised type, as it loads.
#pragma once

#include <span>

#include "base/tensor.h"

namespace pagoda {

// Fills `out` with the rows of an F32, F16 or BF16 tensor as Q8_0 or Q4_0. The columns must be a multiple of 32.
void quantize(const TensorView& tensor, DType type, std::span<std::byte> out, int threads);

}  // namespace pagoda
