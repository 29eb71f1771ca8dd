#include "cuda/emulation/warp.h"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace pagoda::cuda::emulation {
namespace {

template <class Operands>
Operands& operands_of(std::span<void* const, kWarp> lanes, int lane) {
  return *static_cast<Operands*>(lanes[lane]);
}

// "Warp-level matrix load instruction: ldmatrix". Lanes 8m to 8m + 7 give the rows of matrix m. Each run of four lanes
// receives a row, or with .trans a column, two elements a lane, in register m.
template <bool kTransposed>
void load_four_matrices(std::span<void* const, kWarp> lanes) {
  uint16_t matrices[4][8][8];
  for (int lane = 0; lane < kWarp; ++lane) {
    const void* row = operands_of<LoadOperands>(lanes, lane).row;
    check_shared(row);
    std::memcpy(matrices[lane / 8][lane % 8], row, 16);
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int m = 0; m < 4; ++m) {
      const auto element = [&](int i) -> uint32_t {
        return kTransposed ? matrices[m][2 * (lane % 4) + i][lane / 4] : matrices[m][lane / 4][2 * (lane % 4) + i];
      };
      operands_of<LoadOperands>(lanes, lane).result[m] = element(0) | element(1) << 16;
    }
  }
}

// "Matrix Fragments for mma.m16n8k16 with floating point type". Elements are numbered from the low bits up.
template <bool kBf16>
void multiply(std::span<void* const, kWarp> lanes) {
  float a[16][16], b[16][8], d[16][8] = {};
  const auto element = [](const auto& registers, int i) { return widen(registers[i / 2] >> (i % 2 * 16), kBf16); };
  for (int lane = 0; lane < kWarp; ++lane) {
    const auto& operands = operands_of<MmaOperands>(lanes, lane);
    const int group = lane >> 2, in_group = lane % 4;
    for (int i = 0; i < 8; ++i) {
      const int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
      a[row][in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = element(operands.a, i);
    }
    for (int i = 0; i < 4; ++i) b[in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = element(operands.b, i);
  }
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row) {
#pragma GCC unroll 1
      for (int column = 0; column < 8; ++column) d[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < kWarp; ++lane) {
    for (int i = 0; i < 4; ++i) {
      operands_of<MmaOperands>(lanes, lane).c[i] += d[(lane >> 2) + (i >= 2 ? 8 : 0)][lane % 4 * 2 + (i & 1)];
    }
  }
}

}  // namespace

void shfl(std::span<void* const, kWarp> lanes) {
  for (int lane = 0; lane < kWarp; ++lane) {
    auto& operands = operands_of<ShuffleOperands>(lanes, lane);
    if (operands.from_lane < 0 || operands.from_lane >= kWarp) fault("a shuffle from outside the warp");
    operands.result = operands_of<ShuffleOperands>(lanes, operands.from_lane).value;
  }
}

void redux_max(std::span<void* const, kWarp> lanes) {
  uint32_t largest = 0;
  for (int lane = 0; lane < kWarp; ++lane) largest = std::max(largest, operands_of<uint32_t>(lanes, lane));
  for (int lane = 0; lane < kWarp; ++lane) operands_of<uint32_t>(lanes, lane) = largest;
}

void ldmatrix_x4(std::span<void* const, kWarp> lanes) { load_four_matrices<false>(lanes); }
void ldmatrix_x4_trans(std::span<void* const, kWarp> lanes) { load_four_matrices<true>(lanes); }

void mma_m16n8k16_f16(std::span<void* const, kWarp> lanes) { multiply<false>(lanes); }
void mma_m16n8k16_bf16(std::span<void* const, kWarp> lanes) { multiply<true>(lanes); }

float widen(uint16_t bits, bool bf16) { return bf16 ? std::bit_cast<float>(uint32_t{bits} << 16) : _cvtsh_ss(bits); }

float dot(const float* a, const float* b, int count) { return std::transform_reduce(a, a + count, b, 0.0F); }

}  // namespace pagoda::cuda::emulation
