// Activations in a device's memory, and the norms that operations apply to them.
#pragma once

#include <cstddef>
#include <memory>

#include "kernels/settings.h"

namespace pagoda {

// Floats in the device's memory. Only the backend may look inside.
using Buffer = std::shared_ptr<float[]>;

// Activations in a buffer, a row for each token. There is room for `width` rounded up to a multiple of 16.
struct Rows {
  float* data = nullptr;
  int count = 0;
  int width = 0;
  size_t stride = 0;

  constexpr float* operator[](int row) const { return data + row * stride; }
  Rows first(int rows) const { return {data, rows, width, stride}; }
  bool operator==(const Rows&) const = default;
};

// Without scales, it leaves its input as it is.
struct Norm {
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  Buffer scales;
  Buffer bias;
};

}  // namespace pagoda
