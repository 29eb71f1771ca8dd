// Reads a block's keys or values as words. Any bytes at all give finite numbers, so a fresh page needs no clearing.
#pragma once

#include "kernels/cpu/vector/attention/heads.h"
#include "kernels/cpu/vector/attention/lookahead.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr hn::ScalableTag<int16_t> kWords;
inline constexpr hn::ScalableTag<uint8_t> kBytes;
using Words = hn::Vec<decltype(kWords)>;
using Bytes = hn::Vec<decltype(kBytes)>;

inline constexpr int kBlockVectors = kBlockTokens / kLanes;

HWY_INLINE void store_low_words(Ints first, Ints second, int16_t* to) {
  hn::StoreU(hn::ConcatEven(kWords, hn::BitCast(kWords, second), hn::BitCast(kWords, first)), kWords, to);
}

// One side of a block.
struct alignas(64) BlockWords {
  float scales[kBlockTokens];
  int16_t unpacked[kBlockTokens * kMaxHeadDim];  // of quantised pages; they stay in the L1 cache
  std::array<const int16_t*, kBlockPages> pages;
};

template <class Scale>
HWY_INLINE Floats load_scales(const uint8_t* bytes) {
  return scales_of<Scale>(hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<uint8_t, decltype(kInts)>(), bytes)));
}

inline void read_key_scales(BlockWords& keys) {
  UNROLLED_FOR (v, kBlockVectors) {
    const int16_t* words = keys.pages[v / kSquareVectors] + v % kSquareVectors * 2 * kLanes;
    Ints bits = hn::Zero(kInts);
    for (int line = kScaleWords / 2 - 1; line >= 0; --line) {
      bits = hn::Or(hn::ShiftLeft<2>(bits), hn::And(load_words(words + line * kLineWords), hn::Set(kInts, 0x10001)));
    }
    const Ints bytes = hn::And(hn::Or(bits, hn::ShiftRight<15>(bits)), hn::Set(kInts, 0xFF));
    store(scales_of<WordScale>(bytes), keys.scales + v * kLanes);
  }
}

inline void read_value_scales(BlockWords& values) {
  constexpr hn::FixedTag<int32_t, kScaleWords> kPairs;
  uint8_t bytes[kBlockTokens];
  for (int page = 0; page < kBlockPages; ++page) {
    UNROLLED_FOR (line, kSquareLines) {
      const auto pairs = hn::LoadU(kPairs, reinterpret_cast<const int32_t*>(values.pages[page] + line * kLineWords));
      uint8_t* two = bytes + page * kPageTokens + 2 * line;
      two[0] = _mm256_movemask_ps(_mm256_castsi256_ps(hn::ShiftLeft<31>(pairs).raw));
      two[1] = _mm256_movemask_ps(_mm256_castsi256_ps(hn::ShiftLeft<15>(pairs).raw));
    }
  }
  UNROLLED_FOR (v, kBlockVectors) store(load_scales<WordScale>(bytes + v * kLanes), values.scales + v * kLanes);
}

// The level of each nibble, where a fifth bit does not turn it round.
template <int kBits>
inline constexpr auto kNibbleLevels = [] {
  constexpr auto kMagnitudes = cache_codec::magnitudes<kBits>();
  std::array<uint8_t, 16> levels{};
  for (size_t i = 0; i < levels.size(); ++i) {
    levels[i] = i < kMagnitudes.size() ? kMagnitudes[i] : -kMagnitudes[i - kMagnitudes.size()];
  }
  return levels;
}();

inline constexpr auto kFifthBits = [] {
  std::array<uint8_t, kSquareWords> bits{};
  for (int code = 0; code < kSquareWords; ++code) bits[code] = 1 << fifth_bit_shift(code);
  return bits;
}();

// The signed levels of a vector's worth of codes.
template <int kBits>
HWY_INLINE Bytes load_levels(const uint8_t* square, int first) {
  if constexpr (kBits == 8) {
    return hn::LoadU(kBytes, square + first);
  } else {
    Bytes nibbles = hn::LoadU(kBytes, square + nibble_byte(first));
    nibbles = nibble_shift(first) == 0 ? hn::And(nibbles, hn::Set(kBytes, 15)) : hn::ShiftRight<4>(nibbles);
    const Bytes levels = hn::TableLookupBytes(hn::LoadDup128(kBytes, kNibbleLevels<kBits>.data()), nibbles);
    if constexpr (kBits == 4) return levels;
    const Bytes signs = hn::LoadDup128(kBytes, square + fifth_bit_byte(first));
    return hn::IfThenElse(hn::TestBit(signs, hn::LoadU(kBytes, &kFifthBits[first])), hn::Sub(hn::Zero(kBytes), levels),
                          levels);
  }
}

// For each square and token of a block, the word that a full level becomes. A key's is there twice, as a line has two
// of its words side by side.
template <Side kSide>
struct alignas(64) Gains {
  static constexpr int kCopies = kSide == Side::kKeys ? 2 : 1;
  int16_t of[kMaxHeadDim / kSquareChannels][kCopies * kBlockTokens];
};

// Brings each token's groups to one scale. Their own scales start at `offset` in each page.
template <Side kSide>
HWY_INLINE void find_gains(const BlockPages& pages, size_t offset, int head_dim, float* scales, Gains<kSide>& gains) {
  const auto group_scales = [&](int square, int v) HWY_ATTR {
    const auto* bytes = reinterpret_cast<const uint8_t*>(pages[v / kSquareVectors] + offset);
    return load_scales<GroupScale>(bytes + square * kPageTokens + v % kSquareVectors * kLanes);
  };
  const int squares = head_dim / kSquareChannels;
  const float full = kSide == Side::kKeys ? kLongestWords / std::sqrt(static_cast<float>(head_dim)) : kLargestWord;
  Floats largest[kBlockVectors], factors[kBlockVectors];
  UNROLLED_FOR (v, kBlockVectors) largest[v] = group_scales(0, v);
  for (int square = 1; square < squares; ++square) {
    UNROLLED_FOR (v, kBlockVectors) largest[v] = hn::Max(largest[v], group_scales(square, v));
  }
  UNROLLED_FOR (v, kBlockVectors) {
    store(hn::Mul(largest[v], splat(kFullWord / full)), scales + v * kLanes);
    factors[v] = hn::Div(splat(full), largest[v]);
  }
  for (int square = 0; square < squares; ++square) {
    const auto gain = [&](int v) HWY_ATTR { return round_to_low_words(group_scales(square, v), factors[v]); };
    if constexpr (kSide == Side::kKeys) {
      UNROLLED_FOR (v, kBlockVectors) {
        const Words twice = hn::OddEven(hn::BitCast(kWords, hn::ShiftLeft<16>(gain(v))), hn::BitCast(kWords, gain(v)));
        hn::StoreU(twice, kWords, gains.of[square] + 2 * v * kLanes);
      }
    } else {
      UNROLLED_FOR (i, kBlockVectors / 2)
        store_low_words(gain(2 * i), gain(2 * i + 1), gains.of[square] + 2 * i * kLanes);
    }
  }
}

template <Side kSide, int kBits>
HWY_INLINE void unpack_square(const uint8_t* square, const int16_t* gains, int16_t* words) {
  const auto put = [&](int word, Words high_bytes) HWY_ATTR {
    const Words gain = kSide == Side::kKeys ? hn::LoadU(kWords, gains + word % kLineWords)
                                            : hn::BitCast(kWords, splat_word(gains + word / kLineWords * 2));
    hn::StoreU(hn::MulFixedPoint15(high_bytes, gain), kWords, words + word);
  };
  constexpr int kVectorCodes = 4 * kLanes;
  UNROLLED_FOR (v, kSquareWords / kVectorCodes) {
    const int code = v * kVectorCodes, word = code / 64 * 64 + code % 64 / 2;
    const Words levels = hn::BitCast(kWords, load_levels<kBits>(square, code));
    put(word, hn::ShiftLeft<8>(levels));
    put(word + kLineWords, hn::And(levels, hn::Set(kWords, -256)));
  }
}

template <Side kSide, int kBits>
HWY_NOINLINE void unpack(const BlockPages& pages, size_t offset, int head_dim, BlockWords& out, BlockLookahead& ahead) {
  Gains<kSide> gains;
  find_gains(pages, offset + scales_offset(head_dim, kBits), head_dim, out.scales, gains);
  int16_t* words = out.unpacked;
  for (int page = 0; page < kBlockPages; ++page) {
    out.pages[page] = words;
    const auto* codes = reinterpret_cast<const uint8_t*>(pages[page] + offset);
    for (int square = 0; square < head_dim / kSquareChannels; ++square) {
      ahead.fetch();
      unpack_square<kSide, kBits>(codes, gains.of[square] + page * kPageTokens * gains.kCopies, words);
      codes += square_bytes(kBits);
      words += kSquareWords;
    }
  }
}

// How often `read_side` calls its lookahead.
constexpr int fetches_to_read(CacheType type, int head_dim) {
  return is_quantized(type) ? kBlockPages * head_dim / kSquareChannels : 0;
}

template <Side kSide>
HWY_INLINE void read_side(const KvHead& head, const BlockPages& pages, BlockWords& out, BlockLookahead& ahead) {
  const size_t offset = kSide == Side::kKeys ? 0 : side_bytes(head.head_dim, head.types.keys);
  switch (code_bits(kSide == Side::kKeys ? head.types.keys : head.types.values)) {
    case 4:
      return unpack<kSide, 4>(pages, offset, head.head_dim, out, ahead);
    case 5:
      return unpack<kSide, 5>(pages, offset, head.head_dim, out, ahead);
    case 8:
      return unpack<kSide, 8>(pages, offset, head.head_dim, out, ahead);
    default:
      UNROLLED_FOR (page, kBlockPages) out.pages[page] = reinterpret_cast<const int16_t*>(pages[page] + offset);
      return kSide == Side::kKeys ? read_key_scales(out) : read_value_scales(out);
  }
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
