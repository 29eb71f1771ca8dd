// The dot-product instructions that Highway 1.0 lacks. The newer ones are inline assembly, which needs no target flag.
#pragma once

#include <immintrin.h>

#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr bool kVnni = PAGODA_VNNI;

#if PAGODA_VNNI

#if HWY_TARGET == HWY_AVX2
#define PAGODA_VNNI_OP(name) "%{vex%} " name " %2, %1, %0"
#else
#define PAGODA_VNNI_OP(name) name " %2, %1, %0"
#endif

// Adds to each lane the products of its four unsigned and four signed bytes.
HWY_INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  asm(PAGODA_VNNI_OP("vpdpbusd") : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
  return sums;
}

// Adds to each lane the products of its two pairs of 16-bit numbers.
HWY_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
  asm(PAGODA_VNNI_OP("vpdpwssd") : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
}

// Plain AVX2 needs a trick for these; see below.
HWY_INLINE Ints add_wide_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  return add_byte_products(sums, unsigned_bytes, signed_bytes);
}

#else

// As with VNNI, but each lane holds two 16-bit sums, of two products each. They wrap around, and only their final
// values have to be in range. The unsigned bytes must be below 128.
HWY_INLINE Ints add_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  Ints result{_mm256_add_epi16(sums.raw, _mm256_maddubs_epi16(unsigned_bytes.raw, signed_bytes.raw))};
  asm("" : "+x"(result.raw));  // or the compiler regroups the additions and runs out of registers
  return result;
}

HWY_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
  Ints result{_mm256_add_epi32(sums.raw, _mm256_madd_epi16(a.raw, b.raw))};
  asm("" : "+x"(result.raw));
  return result;
}

// For bytes that use all eight bits, which would overflow a 16-bit sum at once. This takes 128 from each unsigned
// byte and moves its sign to the other factor. The sums have 32 bits.
HWY_INLINE Ints add_wide_byte_products(Ints sums, Ints unsigned_bytes, Ints signed_bytes) {
  const __m256i centred = _mm256_xor_si256(unsigned_bytes.raw, _mm256_set1_epi8(-128));
  const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(signed_bytes.raw, centred));
  return add_pair_products(sums, Ints{pairs}, hn::Set(kInts, 0x10001));
}

#endif

// Adds to each lane the products of its two pairs of BF16 numbers. Only for CPUs with AVX512-BF16.
HWY_INLINE Floats add_bf16_products(Floats sums, Ints a, Ints b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
