// Quantised keys or values in a page, written and read eight channels at a time. cache_codec.h has the encoding.
//
// A sheet's octets are counted through each token in turn. It holds, each for all of them:
//   codes   q8_0's levels plus 128, or nibbles: q4_0's codes, or q5_0's without their signs
//   signs   q5_0's, a byte an octet: the even channels' in bits 3 down to 0, and the odd ones' in 7 down to 4
//   scales  a byte for every two octets
#pragma once

#include "kernels/cache_codec.h"
#include "kernels/cuda/device/codes.cuh"

namespace pagoda::cuda {

using Octet = Pack<float, 8>;

template <int kBits>
class Sheet {
  static constexpr int kCodeBytes = kBits == 8 ? 8 : 4;  // of an octet

 public:
  struct Coded {
    Pack<uint32_t, kCodeBytes / 4> codes;
    uint32_t signs;
    int scale;

    // In F16, plus `centre`.
    DEVICE Words expanded(const Words& centre) const {
      const float single = cache_codec::GroupScale::value(scale);
      const Pair both = f16_pair(single, single);
      Words values;
      UNROLLED_FOR (pair, 4) {
        // In this carrier a level counts 128ths.
        const Pair fraction = less_zero(carried_bytes(levels(pair / 2), pair % 2, 7), 7, 1);
        values[pair] = f16_multiply_add(fraction ^ (signs * 0x0100'1000U << pair & kBoth << 15), both, centre[pair]);
      }
      return values;
    }

    // Four of them, each plus 128.
    DEVICE uint32_t levels(int half) const {
      if constexpr (kBits == 8) {
        return codes[half];
      } else {
        constexpr Words kTable = nibble_table();
        return look_up(kTable, codes[0] >> (16 * half));
      }
    }
  };

  DEVICE Sheet(std::byte* bytes, int head_dim) : codes_(reinterpret_cast<uint8_t*>(bytes)), groups_(head_dim >> 4) {}

  DEVICE Coded read(int slot, int column) const {
    return {load<decltype(Coded::codes)>(codes_at(slot, column)), kBits == 5 ? *signs_at(slot, column) : 0U,
            *scale_at(slot, column)};
  }

  // By a whole warp, in which each two lanes have a group. Only those that are `wanted` write.
  DEVICE void write(int slot, int column, const Octet& values, bool wanted) const {
    const int scale = best_scale(values);
    if (!wanted) return;
    const float inverse = inverse_of(scale);
    decltype(Coded::codes) codes{};
    uint32_t signs = 0;
    UNROLLED_FOR (i, 8) {
      const float level = values[i] * inverse;
      const uint32_t negative = level < 0 ? 1 : 0;
      if constexpr (kBits == 8) {
        codes[i / 4] |= static_cast<uint32_t>(rintf(saturated(level, 127)) + 128) << (i % 4 * 8);
      } else {
        codes[0] |= (nearest(fabsf(level)).index | (kBits == 4 ? negative << 3 : 0)) << (4 * i);
        signs |= negative << (i % 2 * 4 + 3 - i / 2);
      }
    }
    store(codes_at(slot, column), codes);
    if constexpr (kBits == 5) *signs_at(slot, column) = static_cast<uint8_t>(signs);
    if (column % cache_codec::kGroupChannels == 0) *scale_at(slot, column) = static_cast<uint8_t>(scale);
  }

 private:
  DEVICE int octet_at(int slot, int column) const { return 2 * groups_ * slot + (column >> 3); }
  DEVICE uint8_t* after(int octet_bytes) const { return codes_ + octet_at(kPageTokens, 0) * octet_bytes; }

  DEVICE uint8_t* codes_at(int slot, int column) const { return codes_ + octet_at(slot, column) * kCodeBytes; }
  DEVICE uint8_t* signs_at(int slot, int column) const { return after(kCodeBytes) + octet_at(slot, column); }
  DEVICE uint8_t* scale_at(int slot, int column) const { return after(kBits) + groups_ * slot + (column >> 4); }

  static constexpr Words nibble_table() {
    std::array<int8_t, 16> levels{};
    const auto magnitudes = cache_codec::magnitudes<kBits>();
    for (size_t i = 0; i < levels.size(); ++i) {
      levels[i] = static_cast<int8_t>(i < magnitudes.size() ? magnitudes[i] : -magnitudes[i - magnitudes.size()]);
    }
    return table_of(levels);
  }

  struct Magnitude {
    uint32_t index;
    float level;
  };

  static DEVICE Magnitude nearest(float level) {
    constexpr auto kMagnitudes = cache_codec::magnitudes<kBits>();
    Magnitude best{0, static_cast<float>(kMagnitudes[0])};
    UNROLLED_FOR (i, (1 << (kBits - 1)) - 1) {
      const auto next = static_cast<float>(kMagnitudes[i + 1]);
      if (level > (kMagnitudes[i] + next) / 2) best = {i + 1U, next};
    }
    return best;
  }

  static DEVICE float inverse_of(int scale) { return cache_codec::kFullLevel / cache_codec::GroupScale::value(scale); }

  static DEVICE float group_error(const Octet& values, int scale) {
    const float inverse = inverse_of(scale), step = cache_codec::GroupScale::value(scale) / cache_codec::kFullLevel;
    float squares = 0;
    UNROLLED_FOR (i, 8) {
      const float error = fabsf(values[i]) - step * nearest(fabsf(values[i]) * inverse).level;
      squares += error * error;
    }
    return across_lanes<Sum, 1>(squares);
  }

  static DEVICE int best_scale(const Octet& values) {
    using namespace cache_codec;
    float peak = 0;
    UNROLLED_FOR (i, 8) peak = fmaxf(peak, fabsf(values[i]));
    peak = across_lanes<Max, 1>(peak);
    if constexpr (kBits == 8) {
      return GroupScale::near(peak * (kFullLevel / 127.0F), 1);
    } else {
      int best = 0;
      float least_error = kInfinity;
      for (int step = kFirstScaleStep; step <= kLastScaleStep; ++step) {
        const int scale = GroupScale::near(peak, step);
        const float error = group_error(values, scale);
        if (step > kFirstScaleStep && error >= least_error) continue;
        best = scale;
        least_error = error;
      }
      return best;
    }
  }

  uint8_t* codes_;
  int groups_;  // of a token
};

// Calls `visit.operator()<bits>()` for a quantised type.
template <class Visit>
DEVICE void visit_bits(CacheType type, const Visit& visit) {
  if (type == CacheType::kQ8_0) {
    visit.template operator()<8>();
  } else if (type == CacheType::kQ5_0) {
    visit.template operator()<5>();
  } else {
    visit.template operator()<4>();
  }
}

}  // namespace pagoda::cuda
