// The sampler's passes over a whole vocabulary.
#pragma once

#include <algorithm>
#include <limits>
#include <numbers>
#include <span>

#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// The vector at `at`, filled up with −∞ where it passes the end.
HWY_INLINE Floats load_padded(std::span<const float> values, size_t at) {
  if (at + kLanes <= values.size()) return load(&values[at]);
  float rest[kLanes];
  for (size_t i = 0; i < kLanes; ++i) {
    rest[i] = at + i < values.size() ? values[at + i] : -std::numeric_limits<float>::infinity();
  }
  return load(rest);
}

inline int find_above(std::span<const float> values, int from, float floor) {
  for (size_t at = from; at < values.size(); at += kLanes) {
    const auto above = hn::Gt(load_padded(values, at), splat(floor));
    if (!hn::AllFalse(kFloats, above)) return static_cast<int>(at + hn::FindFirstTrue(kFloats, above));
  }
  return static_cast<int>(values.size());
}

inline float maximum(std::span<const float> values) {
  Floats max = load_padded(values, 0);
  for (size_t at = kLanes; at < values.size(); at += kLanes) max = hn::Max(max, load_padded(values, at));
  return max_of(max);
}

inline void exponentiate(std::span<const float> logits, float max, float scale, float* out) {
  const Floats factor = splat(scale * std::numbers::log2e_v<float>);
  for (size_t at = 0; at < logits.size(); at += kLanes) {
    const Floats weights = exp2(hn::Mul(hn::Sub(load_padded(logits, at), splat(max)), factor));
    if (at + kLanes <= logits.size()) {
      store(weights, out + at);
    } else {
      float rest[kLanes];
      store(weights, rest);
      std::copy_n(rest, logits.size() - at, out + at);
    }
  }
}

inline float sum_from(std::span<const float> values, float floor) {
  Floats sums[4];
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  for (size_t at = 0; at < values.size(); at += 4 * kLanes) {
    UNROLLED_FOR (v, 4) {
      const Floats value = load_padded(values, at + v * kLanes);
      sums[v] = hn::Add(sums[v], hn::IfThenElseZero(hn::Ge(value, splat(floor)), value));
    }
  }
  return sum_of(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
