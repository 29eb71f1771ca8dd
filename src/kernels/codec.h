// The weight types of model files, read into one form that is the same for all of them.
#pragma once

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

constexpr bool is_quantized(DType type) { return info(type).block_values > 1; }

// One block of a quantised row. It is made of groups, and value i, in group g, is
//   step × scales[g] × (codes[i] − kZero) − min_step × mins[g].
template <DType kType>
struct QuantBlock {
  static constexpr int kValues = info(kType).block_values;
  static constexpr int kBits = info(kType).block_bytes * 8 / kValues;  // of a code; scales take less than one more
  static constexpr int kGroupValues = kType == DType::kQ6_K ? 16 : 32;
  static constexpr int kGroups = kValues / kGroupValues;
  static constexpr bool kHasMins = kType == DType::kQ4_K || kType == DType::kQ5_K;
  static constexpr int kZero = kHasMins ? 0 : 1 << (kBits - 1);

  uint8_t codes[kValues];
  int8_t scales[kGroups] = {1};
  uint8_t mins[kGroups] = {};
  uint16_t step = 0;      // f16
  uint16_t min_step = 0;  // f16

  void to_floats(float* out) const {
    for (int g = 0; g < kGroups; ++g) {
      const float scale = f16_to_float(step) * scales[g];
      const float min = f16_to_float(min_step) * mins[g];
      for (int i = g * kGroupValues; i < (g + 1) * kGroupValues; ++i) out[i] = scale * (codes[i] - kZero) - min;
    }
  }
};

// Q4_0, Q5_0 and Q8_0: the step, Q5_0's fifth bits, then the codes. Byte j of 16 holds values j and j + 16.
template <DType kType>
  requires(QuantBlock<kType>::kGroups == 1)
void decode(const uint8_t* __restrict in, QuantBlock<kType>& block) {
  block.step = read_unaligned<uint16_t>(in);
  if constexpr (kType == DType::kQ8_0) {
    for (int i = 0; i < 32; ++i) block.codes[i] = in[2 + i] ^ 0x80;
  } else {
    const uint8_t* nibbles = in + info(kType).block_bytes - 16;
    for (int i = 0; i < 16; ++i) {
      block.codes[i] = nibbles[i] & 15;
      block.codes[i + 16] = nibbles[i] >> 4;
    }
  }
  if constexpr (kType == DType::kQ5_0) {
    const auto fifth_bits = read_unaligned<uint32_t>(in + 2);
    for (int i = 0; i < 32; ++i) block.codes[i] |= (fifth_bits >> i & 1) << 4;
  }
}

// Q4_K and Q5_K: two steps, eight 6-bit scales and mins in 12 bytes, Q5_K's fifth bits, then the codes. Each 32
// bytes of those hold two groups.
template <DType kType>
  requires(QuantBlock<kType>::kHasMins)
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
