// Encodes a token's key and value into their page.
#pragma once

#include <cstring>

#include "kernels/cpu/vector/attention/heads.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

template <Side kSide>
void write_words(const float* head, int head_dim, std::byte* side, int slot) {
  const int scale = WordScale::near(least_scale<kSide>(head, head_dim), 1);
  const float factor = kFullWord / WordScale::value(scale);
  int16_t words[kMaxHeadDim];
  round_to_words(head, head_dim, factor, words);
  // The nearest word with the right lowest bit.
  UNROLLED_FOR (i, kScaleWords) {
    const int bit = scale >> i & 1, below = words[i] - static_cast<int>(head[i] * factor < words[i]);
    words[i] = static_cast<int16_t>(std::clamp(below + ((below ^ bit) & 1), INT16_MIN + bit, INT16_MAX - 1 + bit));
  }
  constexpr int kTogether = kSide == Side::kKeys ? 2 : 1;
  auto* square = reinterpret_cast<int16_t*>(side) + word_in_square<kSide>(0, slot);
  for (int first = 0; first < head_dim; first += kSquareChannels, square += kSquareWords) {
    UNROLLED_FOR (i, kSquareChannels / kTogether)
      std::memcpy(square + word_in_square<kSide>(i * kTogether, 0), words + first + i * kTogether, 2 * kTogether);
  }
}

// `entries` has one for each magnitude. Picks those of the magnitudes that are nearest to `levels`.
template <int kBits, int kCount>
HWY_INLINE void pick_nearest(const Floats (&levels)[kCount], const auto& entries, Floats (&picked)[kCount]) {
  constexpr auto kMagnitudes = cache_codec::magnitudes<kBits>();
  UNROLLED_FOR (v, kCount) picked[v] = splat(entries[0]);
  UNROLLED_FOR (i, static_cast<int>(kMagnitudes.size()) - 1) {
    const Floats border = splat(static_cast<float>(kMagnitudes[i] + kMagnitudes[i + 1]) / 2);
    UNROLLED_FOR (v, kCount) picked[v] = hn::IfThenElse(hn::Gt(levels[v], border), splat(entries[i + 1]), picked[v]);
  }
}

// The scale byte that rounds a group with the least error. All that are tried go side by side.
template <int kBits>
HWY_INLINE int search_scale(const float* group, float largest) {
  constexpr int kTries = cache_codec::kLastScaleStep - cache_codec::kFirstScaleStep + 1;
  const int first = std::min(GroupScale::near(largest, cache_codec::kFirstScaleStep), 256 - kTries);
  const Floats scales = scales_of<GroupScale>(hn::Iota(kInts, first));
  float factors[kLanes], errors[kLanes];
  store(hn::Div(splat(kFullLevel), scales), factors);

  Floats squares[kTries];
  for (Floats& sum : squares) sum = hn::Zero(kFloats);
  UNROLLED_FOR (v, kSquareVectors) {
    Floats levels[kTries], nearest[kTries];
    UNROLLED_FOR (i, kTries) levels[i] = hn::Mul(hn::Abs(load(group + v * kLanes)), splat(factors[i]));
    pick_nearest<kBits>(levels, cache_codec::magnitudes<kBits>(), nearest);
    UNROLLED_FOR (i, kTries) {
      const Floats error = hn::Sub(levels[i], nearest[i]);
      squares[i] = hn::MulAdd(error, error, squares[i]);
    }
  }
  store(hn::Mul(sums_of(squares), hn::Mul(scales, scales)), errors);
  return first + static_cast<int>(std::min_element(errors, errors + kTries) - errors);
}

template <int kBits>
HWY_INLINE Ints nearest_codes(Floats levels) {
  if constexpr (kBits == 8) {
    return hn::NearestInt(hn::Clamp(levels, splat(-127), splat(127)));
  } else {
    constexpr std::array<uint8_t, 16> kIndices{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Floats sign = hn::IfThenElseZero(hn::Lt(levels, hn::Zero(kFloats)), splat(1 << (kBits - 1)));
    Floats index[1];
    pick_nearest<kBits>({hn::Abs(levels)}, kIndices, index);
    return hn::ConvertTo(kInts, hn::Add(sign, index[0]));
  }
}

template <int kBits>
HWY_INLINE void put_code(uint8_t* square, int index, int code) {
  const auto put = [](uint8_t& byte, int shift, int mask, int bits) {
    byte = (byte & ~(mask << shift)) | (bits & mask) << shift;
  };
  if constexpr (kBits == 8) square[index] = code;
  if constexpr (kBits < 8) put(square[nibble_byte(index)], nibble_shift(index), 15, code);
  if constexpr (kBits == 5) put(square[fifth_bit_byte(index)], fifth_bit_shift(index), 1, code >> 4);
}

template <Side kSide, int kBits>
void write_codes(const float* head, int head_dim, std::byte* side, int slot) {
  auto* squares = reinterpret_cast<uint8_t*>(side);
  uint8_t* scales = squares + scales_offset(head_dim, kBits) + slot;
  int32_t codes[kMaxHeadDim];
  float largest[kMaxHeadDim / kSquareChannels];
  // In short loops, whose rounds the CPU can overlap.
  const int groups = head_dim / kSquareChannels;
  for (int i = 0; i < groups; ++i) largest[i] = largest_magnitude(head + i * kSquareChannels, kSquareChannels);
  for (int i = 0; i < groups; ++i) {
    if constexpr (kBits == 8) {
      scales[i * kPageTokens] = GroupScale::near(largest[i] * (kFullLevel / 127.0F), 1);
    } else {
      scales[i * kPageTokens] = search_scale<kBits>(head + i * kSquareChannels, largest[i]);
    }
  }
  for (int i = 0; i < head_dim; i += kLanes) {
    const Floats factor = splat(kFullLevel / GroupScale::value(scales[i / kSquareChannels * kPageTokens]));
    hn::StoreU(nearest_codes<kBits>(hn::Mul(load(head + i), factor)), kInts, codes + i);
  }
  for (int channel = 0; channel < kSquareChannels; ++channel) {
    const int index = code_of_word(word_in_square<kSide>(channel, slot));
    uint8_t* square = squares;
    for (int i = channel; i < head_dim; i += kSquareChannels, square += square_bytes(kBits)) {
      put_code<kBits>(square, index, codes[i]);
    }
  }
}

template <Side kSide>
void write_side(CacheType type, const float* head, int head_dim, std::byte* side, int slot) {
  switch (code_bits(type)) {
    case 4:
      return write_codes<kSide, 4>(head, head_dim, side, slot);
    case 5:
      return write_codes<kSide, 5>(head, head_dim, side, slot);
    case 8:
      return write_codes<kSide, 8>(head, head_dim, side, slot);
    default:
      return write_words<kSide>(head, head_dim, side, slot);
  }
}

inline void store_token(const KvHead& head, const RawHead& raw, const float* value, Turns span, PageId page,
                        int position) {
  const int head_dim = head.head_dim, slot = position % kPageTokens;
  alignas(64) float key[kMaxHeadDim];
  prepare(raw, head_dim, key);
  if (head.balance) {
    float span_centre[kMaxHeadDim];
    find_centre(head, span, span_centre);
    const float* centre = position == 0 ? head.first : span_centre;
    for (int i = 0; i < head_dim; i += kLanes) {
      store(hn::Div(hn::Sub(load(key + i), load(centre + i)), load(head.balance + i)), key + i);
    }
    mix_channels(key, head_dim);
  }
  std::byte* keys = head.pages[page];
  write_side<Side::kKeys>(head.types.keys, key, head_dim, keys, slot);
  write_side<Side::kValues>(head.types.values, value, head_dim, keys + side_bytes(head_dim, head.types.keys), slot);
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
