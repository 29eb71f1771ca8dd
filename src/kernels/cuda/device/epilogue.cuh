// From a product's sum to its output: scale, bias, and residual or activation.
#pragma once

#include "kernels/cuda/device/collectives.cuh"

namespace pagoda::cuda {

// Both are x × sigmoid(something).
DEVICE float activated(float x, Activation activation) {
  const float logit = activation == Activation::kSilu ? x : 1.59576912F * (x + 0.044715F * x * x * x);
  return x / (1 + fast_exp2(-kLog2E * logit));
}

DEVICE float output_of(const Epilogue& epilogue, int token, int column, float sum, float second_sum) {
  const float scale = epilogue.scales[token];
  const float value = sum * scale + (epilogue.bias ? epilogue.bias[column] : 0);
  if (epilogue.combine == Combine::kReplace) return value;
  if (epilogue.combine == Combine::kAdd) return epilogue.out[token][column] + value;
  if (epilogue.combine == Combine::kMultiply) return epilogue.out[token][column] * value;
  const float gate = activated(value, epilogue.activation);
  if (epilogue.combine == Combine::kActivate) return gate;
  return gate * (second_sum * scale + (epilogue.second_bias ? epilogue.second_bias[column] : 0));
}

}  // namespace pagoda::cuda
