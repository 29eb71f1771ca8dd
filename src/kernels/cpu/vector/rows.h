// Operations on one token's row: the norms, RoPE, and the write to its page.
#pragma once

#include <cmath>

#include "kernels/cpu/vector/vectors.h"
#include "kernels/cpu/vector_kernels.h"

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

inline void rotate(float* head, int head_dim, const float* turns, bool interleaved) {
  constexpr hn::FixedTag<float, 8> kEight;  // half a head is a multiple of this
  const int pairs = head_dim / 2;
  for (int i = 0; i < pairs; i += 8) {
    const auto cosine = hn::LoadU(kEight, turns + i);
    const auto sine = hn::LoadU(kEight, turns + pairs + i);
    auto x = hn::LoadU(kEight, head + i);
    auto y = hn::LoadU(kEight, head + pairs + i);
    if (interleaved) hn::LoadInterleaved2(kEight, head + 2 * i, x, y);
    const auto turned_x = hn::NegMulAdd(y, sine, hn::Mul(x, cosine));
    const auto turned_y = hn::MulAdd(x, sine, hn::Mul(y, cosine));
    if (interleaved) {
      hn::StoreInterleaved2(turned_x, turned_y, kEight, head + 2 * i);
    } else {
      hn::StoreU(turned_x, kEight, head + i);
      hn::StoreU(turned_y, kEight, head + pairs + i);
    }
  }
}

inline void store_token(const float* key, const float* value, const HeadPages& pages, PageId page, int slot) {
  const int head_dim = pages.head_dim;
  uint16_t* keys = pages.keys(page) + slot;
  uint16_t* values = pages.values(page) + slot * head_dim;
  uint16_t halves[kMaxHeadDim];
  for (int i = 0; i < head_dim; i += kLanes) {
    store_f16(load(key + i), halves + i);
    store_f16(load(value + i), values + i);
  }
  for (int i = 0; i < head_dim; i += 16)
    UNROLLED_FOR (j, 16) keys[(i + j) * kPageTokens] = halves[i + j];
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
