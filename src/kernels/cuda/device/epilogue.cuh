// From a product's sum to its output: scale, bias, an adapter's update, and residual or activation.
#pragma once

#include "kernels/cuda/device/collectives.cuh"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {

inline constexpr float kSwishLimit = 7;

// One output of a product.
struct Cell {
  int token;  // whose inputs it comes from
  int row;
  int column;
  int first_bias = 0;  // an expert's
};

// All are x × sigmoid(something). A comparison clamps, since fminf would hide a NaN.
DEVICE float activated(float x, Activation activation) {
  float logit = x;
  if (activation == Activation::kGeluTanh) logit = 1.59576912F * (x + 0.044715F * x * x * x);
  if (activation == Activation::kClampedSwish) {
    x = least(x, kSwishLimit);
    logit = 1.702F * x;
  }
  return x / (1 + fast_exp2(-kLog2E * logit));
}

// What an activated gate is multiplied by.
DEVICE float gated(float up, Activation activation) {
  return activation == Activation::kClampedSwish ? most(least(up, kSwishLimit), -kSwishLimit) + 1 : up;
}

DEVICE float lifted(const Lifting& lifting, int token, int output) {
  const int adapter = lifting.token_adapters[token], tile = output / kTileRows;
  if (adapter < 0 || adapter >= lifting.adapters || tile >= lifting.tiles) return 0;
  const auto lift = load<Lift>(lifting.lifts + tile * lifting.adapters + adapter);
  const uint16_t* up = lifting.up + (size_t{lift.first_octet} + output % kTileRows) * 8;
  const float* lowered = lifting.lowered + static_cast<size_t>(token) * lifting.stride + lift.first_rank;
  float sum = 0;
  for (int rank = 0; rank < lift.ranks; rank += 8) {
    const auto weights = load<Words>(up + rank * kTileRows);
    UNROLLED_FOR (half, 2) {
      const auto x = load<Floats>(lowered + rank + 4 * half);
      UNROLLED_FOR (i, 4) sum += x[i] * f16_in(weights, 4 * half + i);
    }
  }
  return sum * lift.scale;
}

DEVICE float completed(float sum, const Epilogue& epilogue, const Addends& addends, const Cell& cell) {
  const int output = epilogue.first_output + cell.column;
  sum *= epilogue.scales[cell.token];
  if (addends.bias) sum += addends.bias[cell.first_bias + output];
  if (addends.lifting.lifts) sum += lifted(addends.lifting, cell.token, output);
  return sum;
}

DEVICE float output_of(const Epilogue& epilogue, const Cell& cell, float sum, float second_sum) {
  const float value = completed(sum, epilogue, epilogue.first, cell);
  const float* old = epilogue.out[cell.row] + cell.column;
  if (epilogue.combine == Combine::kReplace) return value;
  if (epilogue.combine == Combine::kAdd) return *old + value;
  if (epilogue.combine == Combine::kMultiply) return *old * gated(value, epilogue.activation);
  const float gate = activated(value, epilogue.activation);
  if (epilogue.combine == Combine::kActivate) return gate;
  return gate * gated(completed(second_sum, epilogue, epilogue.second, cell), epilogue.activation);
}

}  // namespace pagoda::cuda
