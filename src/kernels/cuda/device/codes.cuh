// Small whole numbers as F16 pairs, with no conversion: in the mantissa of 1024 a number counts ones, and so it does
// one bit higher in that of 512.
#pragma once

#include "kernels/cuda/device/collectives.cuh"

namespace pagoda::cuda {

inline constexpr Pair kBoth = 0x0001'0001;

// The power of two in whose mantissa bit `place` counts one.
constexpr Pair carrier(int place) { return (25 - place) * kBoth << 10; }

// `carried` has its numbers from bit `place` of that carrier on.
DEVICE Pair less_zero(Pair carried, int place, int zero) {
  return f16_subtract(carried, carrier(place) + (zero * kBoth << place));
}

// The lower or the upper two bytes of a word, at the bottom of a carrier.
DEVICE Pair carried_bytes(uint32_t word, int upper, int place) {
  return pick_bytes(word, carrier(place), 0x5150 + upper * 0x0202);
}

DEVICE Pair byte_pair(uint32_t word, int upper, int zero) { return less_zero(carried_bytes(word, upper, 0), 0, zero); }

// A word's lower or upper half, twice.
DEVICE Pair twice(uint32_t word, int upper) { return pick_bytes(word, 0, upper == 0 ? 0x1010 : 0x3232); }

// Sixteen levels, each plus 128 in a byte.
constexpr Words table_of(const std::array<int8_t, 16>& levels) {
  Words table{};
  for (int i = 0; i < 16; ++i) table[i / 4] |= static_cast<uint32_t>(levels[i] + 128) << (i % 4 * 8);
  return table;
}

// The table's bytes for the lowest four nibbles.
DEVICE uint32_t look_up(const Words& table, uint32_t nibbles) {
  const uint32_t early = pick_bytes(table[0], table[1], nibbles), late = pick_bytes(table[2], table[3], nibbles);
  return pick_bytes(early, late, mask_or(nibbles >> 1, 0x4444, 0x3210));
}

}  // namespace pagoda::cuda
