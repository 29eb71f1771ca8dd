// Sums and maxima across a warp or a block, in a fixed order. Every thread takes part, and gets the same result.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/cuda/device/primitives.cuh"

namespace pagoda::cuda {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLargestF16 = 65504;
inline constexpr float kLog2E = 1.44269504F;

// The block-wide functions use this much at the start of shared memory.
inline constexpr int kCollectiveBytes = kWarp * sizeof(float);

DEVICE int lane_index() { return thread_index() & (kWarp - 1); }
DEVICE int warp_index() { return thread_index() >> 5; }

template <class T>
DEVICE T least(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DEVICE T most(T a, T b) {
  return a < b ? b : a;
}

DEVICE float saturated(float value, float limit) { return fminf(fmaxf(value, -limit), limit); }

// In the 16 bits that go with a cache's type.
DEVICE Pair narrow_pair(float first, float second, CacheType type) {
  if (type == CacheType::kBF16) return bf16_pair(first, second);
  return f16_pair(saturated(first, kLargestF16), saturated(second, kLargestF16));
}

DEVICE float f16_in(const Words& words, int index) {
  return widen_f16(static_cast<uint16_t>(words[index / 2] >> (index % 2 * 16)));
}

// Whole numbers in the order of the floats.
DEVICE uint32_t rank_of(float value) { return bits_of(value) ^ (bits_of(value) >> 31 != 0 ? ~0U : 1U << 31); }
DEVICE float value_of(uint32_t rank) { return float_of(rank ^ (rank >> 31 != 0 ? 1U << 31 : ~0U)); }

struct Sum {
  static DEVICE float identity() { return 0; }
  static DEVICE float of(float a, float b) { return a + b; }
};

struct Max {
  static DEVICE float identity() { return -kInfinity; }
  static DEVICE float of(float a, float b) { return fmaxf(a, b); }
};

// Over each run of 2^kLevels lanes.
template <class Operation, int kLevels = 5>
DEVICE float across_lanes(float value) {
  UNROLLED_FOR (level, kLevels) value = Operation::of(value, shuffle_xor(value, 1 << level));
  return value;
}

// Gives lane w the value that the last lane of warp w brought.
DEVICE float gather_warps(float value, float missing) {
  auto* slots = reinterpret_cast<float*>(shared_memory());
  if (lane_index() == kWarp - 1) slots[warp_index()] = value;
  barrier();
  value = lane_index() * kWarp < thread_count() ? slots[lane_index()] : missing;
  barrier();
  return value;
}

template <class Operation>
DEVICE float across_block(float value) {
  return across_lanes<Operation>(gather_warps(across_lanes<Operation>(value), Operation::identity()));
}

DEVICE float sum_up_to_lane(float value) {
  UNROLLED_FOR (level, 5) {
    const int from = lane_index() - (1 << level);
    const float earlier = shuffle(value, most(from, 0));
    if (from >= 0) value += earlier;
  }
  return value;
}

struct Scan {
  float before;  // the sum over earlier threads
  float total;
};

DEVICE Scan scan_block(float value) {
  const float lanes = sum_up_to_lane(value);
  const float warps = sum_up_to_lane(gather_warps(lanes, 0));
  const float earlier_lanes = shuffle(lanes, most(lane_index() - 1, 0));
  const float earlier_warps = shuffle(warps, most(warp_index() - 1, 0));
  return {(lane_index() > 0 ? earlier_lanes : 0) + (warp_index() > 0 ? earlier_warps : 0), shuffle(warps, kWarp - 1)};
}

}  // namespace pagoda::cuda
