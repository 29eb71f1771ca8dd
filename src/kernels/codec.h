// The weight types of model files, read into one form that is the same for all of them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/tensor.h"

namespace pagoda {

template <class T>
T read_unaligned(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

inline float f16_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7FFFU) << 13;
  if ((bits & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | rest);
  return std::bit_cast<float>(sign | rest) * 0x1p112F;  // moves the exponent's bias from 15 to 127
}

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// To the nearest, with ties to even. What is too large, or not a number, becomes infinite.
inline uint16_t float_to_f16(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  // The sum's last place is that of a subnormal F16.
  if (bits < 113U << 23) return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(bits) + 0.5F) & 0x7FF);
  return sign | std::min((bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13, 0x7C00U);
}

constexpr bool is_quantized(DType type) { return info(type).block_values > 1; }

template <DType kType, DType... kOthers>
inline constexpr bool kIsOneOf = ((kType == kOthers) || ...);

// What the codes stand for in the types whose levels are not evenly spaced. MXFP4's are twice its E2M1 numbers.
using Levels = std::array<int8_t, 16>;
inline constexpr Levels kIq4Levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
inline constexpr Levels kMxfp4Levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// One block of a quantised row. It is made of groups, and value i, in group g, is
//   step × scales[g] × level(codes[i]) − min_step × mins[g].
template <DType kType>
struct QuantBlock {
  using enum DType;
  static constexpr int kValues = info(kType).block_values;
  static constexpr int kGroupValues = kIsOneOf<kType, kQ2_K, kQ3_K, kQ6_K> ? 16 : 32;
  static constexpr int kGroups = kValues / kGroupValues;
  static constexpr bool kHasMins = kIsOneOf<kType, kQ4_1, kQ5_1, kQ2_K, kQ4_K, kQ5_K>;
  static constexpr bool kHasLevels = kIsOneOf<kType, kIQ4_NL, kIQ4_XS, kMXFP4>;
  static constexpr Levels kLevels = kType == kMXFP4 ? kMxfp4Levels : kIq4Levels;  // if it has them
  static constexpr bool kBf16Step = kType == kMXFP4;                              // whose range is beyond F16's
  // Of a code. Beside F16 steps, the scales take less than one more.
  static constexpr int kBits = (info(kType).block_bytes - (kHasMins ? 4 : 0)) * 8 / kValues;
  static constexpr int kZero = kHasMins || kHasLevels ? 0 : 1 << (kBits - 1);

  uint8_t codes[kValues];
  int8_t scales[kGroups] = {1};
  uint8_t mins[kGroups] = {kHasMins};
  uint16_t step = 0;      // F16, or BF16
  uint16_t min_step = 0;  // F16

  static constexpr int level(uint8_t code) { return kHasLevels ? kLevels[code] : code - kZero; }

  void to_floats(float* out) const {
    for (int g = 0; g < kGroups; ++g) {
      const float scale = (kBf16Step ? bf16_to_float(step) : f16_to_float(step)) * scales[g];
      const float min = f16_to_float(min_step) * mins[g];
      for (int i = g * kGroupValues; i < (g + 1) * kGroupValues; ++i) out[i] = scale * level(codes[i]) - min;
    }
  }
};

// Byte j of 16 holds codes j and j + 16.
inline void split_nibbles(const uint8_t* __restrict in, uint8_t* __restrict codes) {
  for (int i = 0; i < 16; ++i) {
    codes[i] = in[i] & 15;
    codes[i + 16] = in[i] >> 4;
  }
}

// The types of 32 values: the step, the lowest value if there is one, the fifth bits if there are any, then the codes.
// MXFP4's step is one byte e, for 2^(e − 127), which is halved here to go with the doubled levels.
template <DType kType>
  requires(QuantBlock<kType>::kGroups == 1)
void decode(const uint8_t* __restrict in, QuantBlock<kType>& block) {
  using Block = QuantBlock<kType>;
  if constexpr (kType == DType::kMXFP4) {
    block.step = in[0] < 2 ? 0x20 << in[0] : (in[0] - 1) << 7;
  } else {
    block.step = read_unaligned<uint16_t>(in);
  }
  if constexpr (Block::kHasMins) block.min_step = read_unaligned<uint16_t>(in + 2) ^ 0x8000;
  const uint8_t* nibbles = in + info(kType).block_bytes - 16;
  if constexpr (Block::kBits == 8) {
    for (int i = 0; i < 32; ++i) block.codes[i] = in[2 + i] ^ 0x80;
  } else {
    split_nibbles(nibbles, block.codes);
  }
  if constexpr (Block::kBits == 5) {
    const auto fifth_bits = read_unaligned<uint32_t>(nibbles - 4);
    for (int i = 0; i < 32; ++i) block.codes[i] |= (fifth_bits >> i & 1) << 4;
  }
}

// Each 32 bytes hold four runs of 32 codes, two bits each.
inline void split_bit_pairs(const uint8_t* __restrict in, uint8_t* __restrict codes) {
#pragma GCC unroll 8
  for (int run = 0; run < 8; ++run) {
    for (int i = 0; i < 32; ++i) codes[run * 32 + i] = in[run / 4 * 32 + i] >> (run % 4 * 2) & 3;
  }
}

// Q2_K: 16 bytes of a 4-bit scale and min each, the codes, then the two steps.
inline void decode(const uint8_t* __restrict in, QuantBlock<DType::kQ2_K>& block) {
  for (int g = 0; g < 16; ++g) {
    block.scales[g] = static_cast<int8_t>(in[g] & 15);
    block.mins[g] = in[g] >> 4;
  }
  split_bit_pairs(in + 16, block.codes);
  block.step = read_unaligned<uint16_t>(in + 80);
  block.min_step = read_unaligned<uint16_t>(in + 82);
}

// Q3_K: 32 bytes of third bits, 64 of low bit pairs, the scales' 16 nibbles and 16 high bit pairs, then the step.
inline void decode(const uint8_t* __restrict in, QuantBlock<DType::kQ3_K>& block) {
  split_bit_pairs(in + 32, block.codes);
#pragma GCC unroll 8
  for (int run = 0; run < 8; ++run) {
    for (int i = 0; i < 32; ++i) block.codes[run * 32 + i] |= (in[i] >> run & 1) << 2;
  }
  for (int g = 0; g < 16; ++g) {
    const int low = in[96 + g % 8] >> (g / 8 * 4) & 15, high = in[104 + g % 4] >> (g / 4 * 2) & 3;
    block.scales[g] = static_cast<int8_t>((low | high << 4) - 32);
  }
  block.step = read_unaligned<uint16_t>(in + 108);
}

// IQ4_XS: the step, the scales' 8 high bit pairs and 8 nibbles, then 16 bytes of codes for each group.
inline void decode(const uint8_t* __restrict in, QuantBlock<DType::kIQ4_XS>& block) {
  block.step = read_unaligned<uint16_t>(in);
  for (int g = 0; g < 8; ++g) {
    const int low = in[4 + g / 2] >> (g % 2 * 4) & 15, high = in[2 + g / 4] >> (g % 4 * 2) & 3;
    block.scales[g] = static_cast<int8_t>((low | high << 4) - 32);
    split_nibbles(in + 8 + g * 16, block.codes + g * 32);
  }
}

// Q4_K and Q5_K: two steps, eight 6-bit scales and mins in 12 bytes, Q5_K's fifth bits, then the codes. Each 32
// bytes of those hold two groups.
template <DType kType>
  requires kIsOneOf<kType, DType::kQ4_K, DType::kQ5_K>
void decode(const uint8_t* __restrict in, QuantBlock<kType>& block) {
  block.step = read_unaligned<uint16_t>(in);
  block.min_step = read_unaligned<uint16_t>(in + 2);
  for (int g = 0; g < 4; ++g) {
    const int scale = in[4 + g], min = in[8 + g], later = in[12 + g];
    block.scales[g] = static_cast<int8_t>(scale & 63);
    block.mins[g] = min & 63;
    block.scales[g + 4] = static_cast<int8_t>((later & 15) | (scale >> 6) << 4);
    block.mins[g + 4] = later >> 4 | (min >> 6) << 4;
  }
  const uint8_t* nibbles = in + info(kType).block_bytes - 128;
#pragma GCC unroll 8
  for (int g = 0; g < 8; ++g) {
    for (int i = 0; i < 32; ++i) {
      const uint8_t fifth_bit = kType == DType::kQ5_K ? in[16 + i] >> g & 1 : 0;
      block.codes[g * 32 + i] = (nibbles[g / 2 * 32 + i] >> (g % 2 * 4) & 15) | fifth_bit << 4;
    }
  }
}

// Q6_K: 128 bytes of low nibbles, 64 of high bit pairs, 16 signed scales, then the step.
inline void decode(const uint8_t* __restrict in, QuantBlock<DType::kQ6_K>& block) {
#pragma GCC unroll 8
  for (int run = 0; run < 8; ++run) {
    const uint8_t* low = in + run / 4 * 64 + run % 2 * 32;
    const uint8_t* high = in + 128 + run / 4 * 32;
    for (int i = 0; i < 32; ++i) {
      block.codes[run * 32 + i] = (low[i] >> (run % 4 / 2 * 4) & 15) | (high[i] >> (run % 4 * 2) & 3) << 4;
    }
  }
  std::memcpy(block.scales, in + 192, 16);
  block.step = read_unaligned<uint16_t>(in + 208);
}

// Block `index` of one of a tensor's rows.
template <DType kType>
QuantBlock<kType> read_block(const std::byte* row, int64_t index) {
  QuantBlock<kType> block;
  decode(reinterpret_cast<const uint8_t*>(row) + index * info(kType).block_bytes, block);
  return block;
}

// Calls `visit.operator()<type>()`, which makes the type a compile-time constant.
template <size_t kIndex = 0, class Visit>
auto visit_type(DType type, const Visit& visit) {
  if constexpr (kIndex + 1 < kDTypes.size()) {
    if (type != kDTypes[kIndex].type) return visit_type<kIndex + 1>(type, visit);
  }
  return visit.template operator()<kDTypes[kIndex].type>();
}

// An unquantised type's value, as it is stored and as a float.
template <DType kType>
using Stored = std::conditional_t<kType == DType::kF32, float, uint16_t>;

template <DType kType>
Stored<kType> read_value(const TensorView& tensor, const std::byte* row, int64_t column) {
  const size_t stride = tensor.transposed_stride ? tensor.transposed_stride : sizeof(Stored<kType>);
  return read_unaligned<Stored<kType>>(row + column * stride);
}

template <DType kType>
float to_float(Stored<kType> value) {
  if constexpr (kType == DType::kF32) {
    return value;
  } else {
    return kType == DType::kF16 ? f16_to_float(value) : bf16_to_float(value);
  }
}

// All of a tensor's values, row after row.
std::vector<float> dequantize(const TensorView& tensor);

}  // namespace pagoda
