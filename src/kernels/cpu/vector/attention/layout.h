// How a head's keys and values lie in a page.
//
// Attention multiplies 16-bit integers, "words", in pairs, and each token's keys and values have a scale. Either side
// is cut into squares of 16 channels × 16 tokens, and a square into 8 lines of 16 pairs. A line of keys has two
// channels of every token, and a line of values every channel of two tokens, so no sum is ever horizontal.
//
// The 16-bit types hold the words themselves. They have no room for the scale's byte, so it takes the lowest bits of
// the token's first 8 words. The quantised types hold squares of codes, then a scale byte for each square and token.
#pragma once

#include "kernels/cache_codec.h"

namespace pagoda::cpu {

using cache_codec::GroupScale;
using cache_codec::kFullLevel;

enum class Side { kKeys, kValues };

inline constexpr int kSquareChannels = cache_codec::kGroupChannels;
inline constexpr int kSquareLines = 8;
inline constexpr int kLineWords = 32;
inline constexpr int kSquareWords = kSquareLines * kLineWords;

template <Side kSide>
constexpr int word_in_square(int channel, int slot) {
  return kSide == Side::kKeys ? channel / 2 * kLineWords + slot * 2 + channel % 2
                              : slot / 2 * kLineWords + channel * 2 + slot % 2;
}

// A word stands for scale × word ÷ kFullWord.
inline constexpr float kFullWord = 32768;
using WordScale = cache_codec::ScaleByte<2>;  // from 2^−32 to nearly 2^32
inline constexpr int kScaleWords = 8;

// The largest magnitude that is aimed for in a word, and the greatest length of a query's or a key's words. Both leave
// room for rounding, and no dot product can overflow 32 bits.
inline constexpr float kLargestWord = 32700;
inline constexpr float kLongestWords = 46000;

// A square's 8-bit codes. Those of an even line lie in the low halves of 32 words, and the next line's in the high.
constexpr int code_of_word(int word) { return word / 64 * 64 + word % kLineWords * 2 + word / kLineWords % 2; }

// Of narrower codes, two runs of 64 share their bytes, a nibble each. Fifth bits follow all the nibbles, in bytes that
// eight runs of 16 share.
constexpr int nibble_byte(int code) { return code / 128 * 64 + code % 64; }
constexpr int nibble_shift(int code) { return code / 64 % 2 * 4; }
constexpr int fifth_bit_byte(int code) { return kSquareWords / 2 + code / 128 * 16 + code % 16; }
constexpr int fifth_bit_shift(int code) { return code / 16 % 8; }

constexpr int square_bytes(int code_bits) { return kSquareWords * code_bits / 8; }
constexpr int scales_offset(int head_dim, int code_bits) {
  return head_dim / kSquareChannels * square_bytes(code_bits);
}

}  // namespace pagoda::cpu
