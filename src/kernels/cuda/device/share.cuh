// One lane's share of a slab of weights, from VRAM to 16-bit floats in registers. See weight_layout.h.
#pragma once

#include "kernels/cuda/device/collectives.cuh"
#include "kernels/cuda/weight_layout.h"

namespace pagoda::cuda {

template <DType kType, bool kQuantized = Layout<kType>::kQuantized>
struct Share {
  using L = Layout<kType>;
  Words octets[L::kGroups][2];

  DEVICE void fetch(const WeightView& weights, int tile, int slab) {
    const size_t row_bytes = static_cast<size_t>(weights.slabs) * L::kColumns * 2;
    const std::byte* first = weights.data + (tile * kTileRows + lane_index() / 4) * row_bytes +
                             (slab * L::kColumns + lane_index() % 4 * 8) * 2;
    UNROLLED_FOR (half, 2) {
      UNROLLED_FOR (group, L::kGroups) octets[group][half] = load_once(first + 8 * half * row_bytes + 64 * group);
    }
  }

  // Eight weights of the lane's row r, or for `half` 1 of row r + 8.
  DEVICE Words octet(int group, int half) const { return octets[group][half]; }
};

// A small whole number becomes an F16 with no conversion: in the mantissa of 1024 it counts ones, and so it does four
// bits higher in that of 64.
template <DType kType>
struct Share<kType, true> {
  using L = Layout<kType>;
  static constexpr Pair k1024 = 0x6400'6400, k64 = 0x5400'5400, kBoth = 0x0001'0001;

  Words low[L::kLowWords / 4];
  Pack<uint32_t, (L::kHighWords > 0 ? L::kHighWords : 1)> high;
  Words scales;
  Pack<Pair, 2> steps;

  DEVICE void fetch(const WeightView& weights, int tile, int slab) {
    const int lane = lane_index();
    const size_t index = static_cast<size_t>(tile) * weights.slabs + slab;
    const std::byte* bytes = weights.data + L::offset(index);
    UNROLLED_FOR (i, L::kLowWords / 4) low[i] = load_once(bytes + L::low_offset(lane, 4 * i));
    if constexpr (L::kHighWords > 0) high = load<decltype(high)>(bytes + L::kHighOffset + lane * sizeof(high));
    scales = load_once(bytes + L::kScalesOffset + lane / 4 * sizeof(scales));
    if constexpr (L::kHasSteps) {
      steps = load<decltype(steps)>(weights.data + L::steps_offset(index) + lane / 4 * sizeof(steps));
    }
  }

  DEVICE Words octet(int group, int half) const {
    const uint32_t twice = half == 0 ? 0x1010 : 0x3232;
    const Pair scale = pick_bytes(both_scales(group), 0, twice);
    const Pair offset = L::Block::kHasMins ? pick_bytes(both_offsets(group), 0, twice) : 0;
    Words weights;
    UNROLLED_FOR (pair, 4) weights[pair] = f16_multiply_add(codes(2 * group + half, pair), scale, offset);
    return weights;
  }

 private:
  // The lower or the upper two bytes of a word, less `zero`.
  static DEVICE Pair byte_pair(uint32_t word, int upper, int zero) {
    return f16_subtract(pick_bytes(word, k1024, 0x5150 + upper * 0x0202), k1024 + zero * kBoth);
  }

  DEVICE Pair codes(int octet, int pair) const {
    constexpr int kZero = L::Block::kZero;
    if constexpr (L::kLowBits == 8) {
      return byte_pair(low[octet / 2][octet % 2 * 2 + pair / 2], pair % 2, kZero);
    } else {
      const int place = pair % 2 * 4;
      const Pair base = place == 0 ? k1024 : k64;
      Pair bits = mask_or(low[octet / 4][octet % 4] >> (pair / 2 * 8), 15 * kBoth << place, base);
      if constexpr (L::kHighBits > 0) {
        const int at = (4 * octet + pair) * L::kHighBits, shift = at % 16 - (place + 4);
        const uint32_t moved = shift >= 0 ? high[at / 16] >> shift : high[at / 16] << -shift;
        bits = mask_or(moved, ((1 << L::kHighBits) - 1) * kBoth << (place + 4), bits);
      }
      return f16_subtract(bits, base + (kZero * kBoth << place));
    }
  }

  // For rows r and r + 8.
  DEVICE Pair both_scales(int group) const {
    if constexpr (!L::kHasSteps) {
      return scales[group];
    } else if constexpr (L::Block::kHasMins) {
      return f16_multiply_add(byte_pair(scales[group], 0, 0), steps[0], 0);
    } else {
      return f16_multiply_add(byte_pair(scales[group], lane_index() % 4 / 2, 128), steps[0], 0);
    }
  }

  DEVICE Pair both_offsets(int group) const { return f16_multiply_add(byte_pair(scales[group], 1, 0), steps[1], 0); }
};

}  // namespace pagoda::cuda
