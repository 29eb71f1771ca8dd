// What the host hands to kernels. Arguments compare equal when a launch would be the same, which is how a step is
// matched with a graph; so whatever changes from one decode step to the next lies behind a pointer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/rows.h"

namespace pagoda::cuda {

inline constexpr int kWarp = 32;

struct NormView {
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  const float* scales = nullptr;
  const float* bias = nullptr;
  bool operator==(const NormView&) const = default;
};

inline NormView view_of(const Norm& norm) { return {norm.kind, norm.epsilon, norm.scales.get(), norm.bias.get()}; }

struct NormalizeArguments {
  Rows in;
  NormView norm;
  float scale;
  Rows out;
  bool adds;
  bool operator==(const NormalizeArguments&) const = default;
};

struct SelectArguments {
  Rows in;
  const int* indices;
  Rows out;
  bool operator==(const SelectArguments&) const = default;
};

}  // namespace pagoda::cuda
