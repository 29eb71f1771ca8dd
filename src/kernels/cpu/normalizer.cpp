#include "kernels/cpu/normalizer.h"

namespace pagoda::cpu {

void Normalizer::normalize(Rows in, const Norm& norm, float scale, Rows out, Write write) {
  for_rows(pool_, in.count, [&](int index, int thread) {
    kernels_.scale(row(in[index], in.width, norm, thread), in.width, scale, write == Write::kAdd, out[index]);
  });
}

Rows Normalizer::rows(Rows in, const Norm& norm) {
  if (!norm.scales) return in;
  const Rows out = all_.rows(in.count, in.width);
  for_rows(pool_, in.count,
           [&](int index, int /*thread*/) { kernels_.normalize(in[index], in.width, norm, out[index]); });
  return out;
}

const float* Normalizer::row(const float* in, int width, const Norm& norm, int thread) {
  if (!norm.scales) return in;
  auto* out = own_[thread].reserve<float>(width);
  kernels_.normalize(in, width, norm, out);
  return out;
}

}  // namespace pagoda::cpu
