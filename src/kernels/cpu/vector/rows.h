// The norms of one token's row.
#pragma once

#include <cmath>

#include "kernels/cpu/vector/vectors.h"
#include "kernels/rows.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline void normalize(const float* in, int width, const Norm& norm, float* out) {
  Floats mean = hn::Zero(kFloats);
  if (norm.kind == NormKind::kLayer) {
    for (int i = 0; i < width; i += kLanes) mean = hn::Add(mean, load(in + i));
    mean = splat(sum_of(mean) / static_cast<float>(width));
  }
  Floats squares = hn::Zero(kFloats);
  for (int i = 0; i < width; i += kLanes) {
    const Floats centred = hn::Sub(load(in + i), mean);
    squares = hn::MulAdd(centred, centred, squares);
  }
  const Floats scale = splat(1 / std::sqrt(sum_of(squares) / static_cast<float>(width) + norm.epsilon));
  const float* scales = norm.scales.get();
  const float* bias = norm.bias.get();
  for (int i = 0; i < width; i += kLanes) {
    const Floats scaled = hn::Mul(hn::Mul(hn::Sub(load(in + i), mean), scale), load(scales + i));
    store(bias ? hn::Add(scaled, load(bias + i)) : scaled, out + i);
  }
}

inline void scale_row(const float* in, int width, float factor, bool adds, float* out) {
  for (int i = 0; i < width; i += kLanes) {
    store(hn::MulAdd(load(in + i), splat(factor), adds ? load(out + i) : hn::Zero(kFloats)), out + i);
  }
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
