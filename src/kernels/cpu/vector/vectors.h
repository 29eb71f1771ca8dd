// Highway's vectors for the instruction set that this folder is being compiled for, and some arithmetic on them.
//
// The build names the set in macros and passes no -m flags. Only code between HWY_BEFORE_NAMESPACE and
// HWY_AFTER_NAMESPACE uses its instructions, so none of them can leak into an inline function that others share.
#pragma once

#include <hwy/highway.h>

#include <cstdint>

// A loop over registers: unrolled, so that arrays indexed by it never go through memory.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define UNROLLED_FOR(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;

inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr bool kHas32Registers = kLanes == 16;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, kFloats, to); }
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }
HWY_INLINE float max_of(Floats values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

HWY_INLINE Ints load_words(const void* from) { return hn::LoadU(kInts, static_cast<const int32_t*>(from)); }

HWY_INLINE Ints splat_word(const void* from) {
  int32_t word = 0;
  hwy::CopyBytes<4>(static_cast<const char*>(from), &word);
  return hn::Set(kInts, word);
}

HWY_INLINE Floats load_f16(const void* from) {
  return hn::PromoteTo(
      kFloats, hn::LoadU(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), static_cast<const hwy::float16_t*>(from)));
}

// 2^x for x up to 126, to within 4 parts in 10^7, and exactly 1 at 0. Below −100 it is 0, which keeps slow subnormals
// out of later sums.
HWY_INLINE Floats exp2(Floats x) {
  const Floats rounder = splat(0x1.8p23F);  // adding it leaves the nearest integer in the lowest bits
  const Floats shifted = hn::Add(x, rounder);
  const Floats fraction = hn::Sub(x, hn::Sub(shifted, rounder));
  Floats power = splat(1.32647e-3F);
  constexpr float kCoefficients[] = {9.671513e-3F, 5.5507337e-2F, 0.24022242F, 0.69314698F, 1.0F};
  // NOLINTNEXTLINE(modernize-loop-convert): it must be unrolled
  UNROLLED_FOR (i, 5) power = hn::MulAdd(power, fraction, splat(kCoefficients[i]));
  const Ints scaled = hn::Add(hn::BitCast(kInts, power), hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
  return hn::IfThenElseZero(hn::Ge(x, splat(-100)), hn::BitCast(kFloats, scaled));
}

HWY_INLINE void fetch_for_writing(const void* line) { asm volatile("prefetchw (%0)" ::"r"(line)); }

// Asks for memory a little at a time, so that it arrives while earlier memory is being worked on.
struct Lookahead {
  const char* next = nullptr;
  int lines = 0;  // for each call

  HWY_INLINE void fetch() {
    for (int line = 0; line < lines; ++line, next += 64) __builtin_prefetch(next, 0, 3);
  }
};

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
