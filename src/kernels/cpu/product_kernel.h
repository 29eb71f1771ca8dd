// The inner loop of a matrix product: one stripe of weights times some tokens, on one thread.
#pragma once

#include <array>

#include "base/tensor.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/rows.h"

namespace pagoda::cpu {

// What becomes of a product y, once its bias is added.
enum class Epilogue {
  kReplace,   // out = y
  kAdd,       // out += y
  kActivate,  // out = activation(y)
  kMultiply,  // out ×= y
};

// One stripe of weights times some tokens.
struct StripeProduct {
  const std::byte* stripe;
  const std::byte* inputs;  // encoded, from the start of a tile
  int columns;
  const float* bias;  // of the stripe's rows, or null
  Rows out;           // as wide as the stripe has real rows
  Epilogue epilogue;
  Activation activation;
};

// The product for one type of weights. It reads its inputs in a form of its own, in tiles of a few tokens.
struct ProductKernel {
  size_t (*input_bytes)(int columns);  // for one token
  void (*encode_input)(const float* row, int columns, int token, std::byte* inputs);
  void (*multiply)(const StripeProduct& product);
};

using ProductKernels = std::array<ProductKernel, kDTypes.size()>;

namespace avx2 {
ProductKernels product_kernels(InstructionSet set);
}
namespace avx2_vnni {
ProductKernels product_kernels(InstructionSet set);
}
namespace avx512 {
ProductKernels product_kernels(InstructionSet set);
}

}  // namespace pagoda::cpu
