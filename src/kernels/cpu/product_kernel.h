// The inner loop of a matrix product: one stripe of weights times some tokens, on one thread.
#pragma once

#include <array>
#include <span>

#include "base/tensor.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/rows.h"

namespace pagoda::cpu {

inline constexpr int kTileMultiple = 12;  // every kernel's tile of tokens divides this

// What becomes of a product y, once its bias is added.
enum class Epilogue {
  kReplace,   // out = y
  kAdd,       // out += y
  kActivate,  // out = activation(y)
  kMultiply,  // out ×= y, or what the activation makes of the `up` that it gates
};

struct Stretch {
  const void* start;
  int bytes;
};

// What a thread will probably read after a stripe. It is only fetched, so it need not be valid.
struct Upcoming {
  const std::byte* stripe;
  std::span<const Stretch> others;
};

struct StripeProduct {
  const std::byte* stripe;
  Upcoming upcoming;
  const std::byte* inputs;  // encoded, from the start of a tile
  int columns;
};

// A token of an expert's: the row that its product goes to, and its share in that.
struct Route {
  int row;
  float weight;
};

struct Output {
  Rows rows;  // one a token, as wide as the stripe has real rows
  Rows bias;  // may have no data, or a stride of 0
  Epilogue epilogue;
  Activation activation;
  const Route* routes = nullptr;  // by token, if they do not go to the rows in order

  float* row(int token) const { return rows[routes ? routes[token].row : token]; }
};

// The product for one type of weights. It reads its inputs in a form of its own, in tiles of a few tokens.
struct ProductKernel {
  size_t (*input_bytes)(int columns);  // for one token
  void (*encode_input)(const float* row, int columns, int token, std::byte* inputs);
  void (*multiply)(const StripeProduct& product, const Output& output);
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
