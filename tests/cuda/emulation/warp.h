// The instructions that a warp runs as one, as NVIDIA's PTX manual defines them.
#pragma once

#include "cuda/emulation/block.h"

namespace pagoda::cuda::emulation {

struct ShuffleOperands {
  uint32_t value;
  int from_lane;
  uint32_t result;
};
void shfl(std::span<void* const, kWarp> lanes);

// Each lane's operand is a uint32_t, which becomes the largest of them.
void redux_max(std::span<void* const, kWarp> lanes);

struct LoadOperands {
  const void* row;
  Words result;
};
void ldmatrix_x4(std::span<void* const, kWarp> lanes);
void ldmatrix_x4_trans(std::span<void* const, kWarp> lanes);

struct MmaOperands {
  Words a;
  Pack<Pair, 2> b;
  Floats c;
};
void mma_m16n8k16_f16(std::span<void* const, kWarp> lanes);
void mma_m16n8k16_bf16(std::span<void* const, kWarp> lanes);

// Of a 16-bit float of either kind.
float widen(uint16_t bits, bool bf16);

float dot(const float* a, const float* b, int count);

}  // namespace pagoda::cuda::emulation
