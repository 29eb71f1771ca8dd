// Rounds a product's inputs to bytes, 32 at a time. Highway 1.0 narrows one vector at a time, at thrice the cost.
#pragma once

#include <immintrin.h>

#include <array>
#include <bit>

#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// The sums of some codes: of the first two of each quad, and of the last two.
struct PairSums {
  int16_t first, last;
};

// Writes codes[i] = values[i] × scale. Returns the sums of the first 16 codes and of the last 16.
HWY_INLINE std::array<PairSums, 2> round_slab(const float* values, float scale, int8_t* codes) {
  __m256i words[4];
  UNROLLED_FOR (v, 4)
    words[v] = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(values + 8 * v), _mm256_set1_ps(scale)));
  const __m256i mixed =
      _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]), _mm256_packs_epi32(words[2], words[3]));
  const __m256i bytes = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(codes), bytes);

  __m256i sums = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
  sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0b01'00'11'10));
  sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, 0b10'11'00'01));
  return {std::bit_cast<PairSums>(_mm256_extract_epi32(sums, 0)),
          std::bit_cast<PairSums>(_mm256_extract_epi32(sums, 4))};
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
