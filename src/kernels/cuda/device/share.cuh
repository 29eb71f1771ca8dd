// One lane's share of a slab of weights, from VRAM to 16-bit floats in registers. See weight_layout.h.
#pragma once

#include "kernels/cuda/device/codes.cuh"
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

template <DType kType>
struct Share<kType, true> {
  using L = Layout<kType>;
  using Block = typename L::Block;

  Words low[L::kLowWords / 4];
  Pack<uint32_t, (L::kHighWords > 0 ? L::kHighWords : 1)> high;
  Pack<uint32_t, L::kScaleBytes> scales;
  Words mins;
  Pack<Pair, 2> steps;

  DEVICE void fetch(const WeightView& weights, int tile, int slab) {
    const int lane = lane_index();
    const size_t index = static_cast<size_t>(tile) * weights.slabs + slab;
    const std::byte* bytes = weights.data + L::offset(index);
    UNROLLED_FOR (i, L::kLowWords / 4) low[i] = load_once(bytes + L::low_offset(lane, 4 * i));
    if constexpr (L::kHighWords > 0) high = load<decltype(high)>(bytes + L::kHighOffset + lane * sizeof(high));
    const std::byte* own_scales = bytes + L::scales_offset(lane / 4, 0);
    if constexpr (L::kScales == Scales::kPowers) {
      scales = load<decltype(scales)>(own_scales);
    } else {
      scales = load_once(own_scales);
    }
    if constexpr (L::kScales == Scales::kF16WithMins) mins = load_once(own_scales + L::kPlaneBytes);
    if constexpr (L::kHasSteps) {
      steps = load<decltype(steps)>(weights.data + L::steps_offset(index) + lane / 4 * sizeof(steps));
    }
  }

  DEVICE Words octet(int group, int half) const {
    const Pair scale = twice(both_scales(group), half);
    const Pair offset = Block::kHasMins ? twice(both_offsets(group), half) : 0;
    Words weights;
    UNROLLED_FOR (pair, 4) weights[pair] = f16_multiply_add(levels(2 * group + half, pair), scale, offset);
    return weights;
  }

 private:
  DEVICE Pair levels(int octet, int pair) const {
    const int index = 4 * octet + pair, at = index * L::kLowBits;
    const uint32_t word = low[at / 64][at / 16 % 4];
    if constexpr (L::kLowBits == 8) {
      return byte_pair(word, pair % 2, Block::kZero);
    } else if constexpr (Block::kHasLevels) {
      constexpr Words kTable = table_of(Block::kLevels);
      return byte_pair(look_up(kTable, word >> (pair / 2 * 16)), pair % 2, 128);
    } else {
      const int place = at % 8;
      Pair bits = mask_or(word >> (at & 8), ((1 << L::kLowBits) - 1) * kBoth << place, carrier(place));
      if constexpr (L::kHighBits > 0) {
        const int from = index * L::kHighBits, to = place + L::kLowBits, shift = from % 16 - to;
        const uint32_t moved = shift >= 0 ? high[from / 16] >> shift : high[from / 16] << -shift;
        bits = mask_or(moved, ((1 << L::kHighBits) - 1) * kBoth << to, bits);
      }
      return less_zero(bits, place, Block::kZero);
    }
  }

  // A K type's whole scales, or with `min` 1 its mins, for the lane's columns.
  DEVICE Pair whole_scales(int group, int min) const {
    if constexpr (L::kScales == Scales::kBytesAndMins) return byte_pair(scales[group], min, 0);
    if constexpr (L::kScales == Scales::kByteHalves) return byte_pair(scales[group], lane_index() % 4 / 2, 128);
    return byte_pair(scales[group] >> (4 * min) & 0x0F0F'0F0F, lane_index() % 4 / 2, 0);
  }

  // For rows r and r + 8.
  DEVICE Pair both_scales(int group) const {
    if constexpr (L::kHasSteps) {
      return f16_multiply_add(whole_scales(group, 0), steps[0], 0);
    } else if constexpr (L::kScales == Scales::kPowers) {
      return pick_bytes(scales[group / 2], 0, 0x1404 + group % 2 * 0x2020);
    } else {
      return scales[group];
    }
  }

  DEVICE Pair both_offsets(int group) const {
    return L::kHasSteps ? f16_multiply_add(whole_scales(group, 1), steps[1], 0) : mins[group];
  }
};

// Adds a group of a tile times each band of 8 tokens to its sums. An mma sums over its 16 inputs in any order, so a
// lane feeds it neighbouring columns, which it can read in one access from both the weights and the inputs.
template <bool kBf16, int kBands>
DEVICE void multiply_group(const Words& top, const Words& bottom, const Words (&x)[kBands], Floats (&sums)[kBands]) {
  UNROLLED_FOR (half, 2) {
    const Words weights{{top[2 * half], bottom[2 * half], top[2 * half + 1], bottom[2 * half + 1]}};
    UNROLLED_FOR (band, kBands) mma<kBf16>(sums[band], weights, x[band][2 * half], x[band][2 * half + 1]);
  }
}

}  // namespace pagoda::cuda
