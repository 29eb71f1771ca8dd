// The inner loops, each the work of one thread. `vector/` holds their one source, compiled for each instruction set.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/backend.h"
#include "kernels/cpu/instruction_set.h"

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

struct VectorKernels {
  std::array<ProductKernel, kDTypes.size()> products;

  void (*normalize)(const float* in, int width, const Norm& norm, float* out);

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
