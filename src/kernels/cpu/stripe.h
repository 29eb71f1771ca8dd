// How weights lie in memory. A stripe is 32 rows of a matrix, side by side: a vector's lanes are different rows, so a
// product needs no horizontal sums, and one kernel serves one token or hundreds. A stripe is a run of blocks.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/codec.h"

namespace pagoda::cpu {

inline constexpr int kStripeRows = 32;

template <class T>
using Lanes = T[kStripeRows];

// The lowest `bits` of each of a word's bytes.
constexpr uint32_t byte_mask(int bits) { return ((1U << bits) - 1) * 0x01010101U; }

// Takes no room when it is empty.
template <class T, int kCount>
struct Planes {
  Lanes<T> planes[kCount];
  Lanes<T>& operator[](int index) { return planes[index]; }
  const Lanes<T>& operator[](int index) const { return planes[index]; }
};
template <class T>
struct Planes<T, 0> {};

template <DType kType>
struct StripeBlock;

// All quantised types share this one layout. A lane's word holds the codes of four neighbouring columns, a quad, in
// its four bytes. Narrower codes are cut into 4 or 2 low bits and the bits above them, and each byte holds as many of
// those as fit, with the earliest quad's lowest.
template <DType kType>
  requires(is_quantized(kType))
struct StripeBlock<kType> {
  using Block = QuantBlock<kType>;
  static constexpr int kColumns = Block::kValues;
  static constexpr int kLowBits = std::bit_floor(unsigned{Block::kBits});
  static constexpr int kHighBits = Block::kBits - kLowBits;
  static constexpr bool kScalesOverMins = kType == DType::kQ2_K;  // both are nibbles, so they share a byte

  Planes<uint32_t, kColumns * kLowBits / 32> low;
  [[no_unique_address]] Planes<uint32_t, kColumns * kHighBits / 32> high;
  [[no_unique_address]] Planes<int8_t, Block::kGroups == 1 || kScalesOverMins ? 0 : Block::kGroups> scales;
  [[no_unique_address]] Planes<std::array<uint8_t, 2>, Block::kHasMins ? Block::kGroups / 2 : 0> min_pairs;
  [[no_unique_address]] Planes<uint16_t, Block::kHasMins ? 1 : 0> min_step;
  Lanes<std::conditional_t<Block::kBf16Step, uint8_t, uint16_t>> step;  // a BF16 step is a power of two: its exponent
};

// A BF16 lane holds two neighbouring columns, as the dot-product instruction wants them.
template <DType kType>
  requires(!is_quantized(kType))
struct StripeBlock<kType> {
  static constexpr int kColumns = 16;
  static constexpr int kLaneColumns = kType == DType::kBF16 ? 2 : 1;

  Lanes<std::array<Stored<kType>, kLaneColumns>> values[kColumns / kLaneColumns];
};

}  // namespace pagoda::cpu
