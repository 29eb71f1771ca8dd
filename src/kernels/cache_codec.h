// The encoding of quantised keys and values, which all backends share. Each lays out the codes and scales its own way.
//
// A head is cut into groups of 16 channels. A group has a one-byte scale, and each of its values is
// scale × level ÷ 128. In q8_0 the level is the code itself. In q5_0 and q4_0 the code's top bit is the sign, and the
// rest picks a magnitude from a table that is denser near zero.
//
// Values are encoded as they are. A key, after its norm and RoPE, is first rid of its outliers:
//   stored key = mix((key − centre) ÷ balance)      score = stored key · mix(query × balance) + query · centre
// The centre and the balance come from `KeyProfile`. `mix` is the orthonormal Walsh-Hadamard transform, on each run of
// `mixed_channels`.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "kernels/cache_type.h"

namespace pagoda::cache_codec {

inline constexpr int kGroupChannels = 16;
inline constexpr int kFullLevel = 128;

// The centre of key 0 is the profile's `first`. That of the others is its `mean`, turned by RoPE for the middle of the
// key's span, so that a query needs one correction for a whole span.
inline constexpr int kSpanTokens = 512;
constexpr int middle_of_span(int span) { return span * kSpanTokens + kSpanTokens / 2; }

constexpr int mixed_channels(int head_dim) { return head_dim & -head_dim; }

// A positive float in one byte, with 1 in the middle of its range. Every byte is a finite scale.
template <int kMantissaBits>
struct ScaleByte {
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr int32_t kLeastBits = (127 - (128 >> kMantissaBits)) << 23;

  static constexpr float value(int byte) { return std::bit_cast<float>(kLeastBits + (byte << kShift)); }

  // `steps` above the largest scale that `magnitude` reaches, or the nearest that there is.
  static constexpr int near(float magnitude, int steps) {
    const int byte = (((std::bit_cast<int32_t>(magnitude) & INT32_MAX) - kLeastBits) >> kShift) + steps;
    return byte < 0 ? 0 : byte > 255 ? 255 : byte;
  }
};

using GroupScale = ScaleByte<3>;  // from 2^−16 to 61,440

// q8_0 takes the scale one step above its group's largest magnitude × 128 ÷ 127. The other types try these steps from
// their largest magnitude, and keep the one with the least squared error.
inline constexpr int kFirstScaleStep = -1;
inline constexpr int kLastScaleStep = 3;

template <int kBits>
constexpr std::array<uint8_t, 1 << (kBits - 1)> magnitudes() {
  if constexpr (kBits == 4) {
    return {6, 19, 33, 47, 63, 81, 102, 127};
  } else {
    return {3, 9, 16, 22, 29, 36, 43, 50, 58, 66, 74, 83, 93, 103, 114, 127};
  }
}

}  // namespace pagoda::cache_codec
