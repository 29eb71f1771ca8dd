// The arithmetic that the plain twin's operations share, in doubles.
#pragma once

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/rows.h"

namespace pagoda::reference {

using Vector = std::vector<float>;

inline double dot(std::span<const float> a, const float* b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

inline Vector normalized(const float* in, int width, const Norm& norm) {
  Vector x(in, in + width);
  if (!norm.scales) return x;
  const double mean = norm.kind == NormKind::kLayer ? std::accumulate(x.begin(), x.end(), 0.0) / width : 0;
  for (float& value : x) value = static_cast<float>(value - mean);
  const double spread = std::sqrt(dot(x, x.data()) / width + norm.epsilon);
  for (int i = 0; i < width; ++i)
    x[i] = static_cast<float>(x[i] / spread * norm.scales[i]) + (norm.bias ? norm.bias[i] : 0);
  return x;
}

}  // namespace pagoda::reference
