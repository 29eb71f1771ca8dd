#include "kernels/cpu/normalizer.h"

namespace pagoda::cpu {

void Normalizer::normalize(Rows in, const Norm& norm, float scale, Rows out, Write write) {
  visit(in, norm, false,
        [&](int index, const float* row) { kernels_.scale(row, in.width, scale, write == Write::kAdd, out[index]); });
}

Rows Normalizer::normalized(Rows in, const Norm& norm) {
  return visit(in, norm, true, [](int /*index*/, const float* /*row*/) {});
}

}  // namespace pagoda::cpu
