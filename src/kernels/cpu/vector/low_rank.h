// The two halves of a low-rank update, for a few tokens at a time.
#pragma once

#include "kernels/cpu/low_rank.h"
#include "kernels/cpu/stripe.h"
#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

struct Reduce {
  static constexpr int kAheadValues = 2048;

  template <int kCount>
  static void run(const Reduction& work, const int* tokens) {
    const float* in[kCount];
    UNROLLED_FOR (t, kCount) in[t] = work.in[tokens[t]];
    const uint16_t* down = work.down;
    for (int rank = 0; rank < work.out.width; rank += kRankTile) {
      Floats sums[kCount][kRankTile];
      UNROLLED_FOR (t, kCount)
        UNROLLED_FOR (r, kRankTile) sums[t][r] = hn::Zero(kFloats);
      for (int column = 0; column < work.in.width; column += kPanel, down += kRankTile * kPanel) {
        UNROLLED_FOR (line, 2) __builtin_prefetch(down + kAheadValues + line * 32);
        UNROLLED_FOR (v, kPanel / kLanes) {
          UNROLLED_FOR (r, kRankTile) {
            const Floats weights = load_f16(down + r * kPanel + v * kLanes);
            UNROLLED_FOR (t, kCount) sums[t][r] = hn::MulAdd(weights, load(in[t] + column + v * kLanes), sums[t][r]);
          }
        }
      }
      UNROLLED_FOR (t, kCount)
        UNROLLED_FOR (r, kRankTile) work.out[tokens[t]][rank + r] = sum_of(sums[t][r]) * work.scales[rank + r];
    }
  }
};

struct Expand {
  template <int kCount>
  static void run(const Expansion& work, const int* tokens) {
    constexpr int kVectors = kStripeRows / kLanes;
    const int ranks = work.in.width;
    Floats sums[kCount][kVectors];
    UNROLLED_FOR (t, kCount)
      UNROLLED_FOR (v, kVectors) sums[t][v] = load(work.out[tokens[t] - work.first_token] + v * kLanes);
    for (int rank = 0; rank < ranks; ++rank) {
      __builtin_prefetch(work.up + (ranks + rank) * kStripeRows);  // the next stripe's
      UNROLLED_FOR (v, kVectors) {
        const Floats weights = load_f16(work.up + (v * kLanes / kPanel * ranks + rank) * kPanel + v * kLanes % kPanel);
        UNROLLED_FOR (t, kCount) sums[t][v] = hn::MulAdd(weights, splat(work.in[tokens[t]][rank]), sums[t][v]);
      }
    }
    UNROLLED_FOR (t, kCount)
      UNROLLED_FOR (v, kVectors) store(sums[t][v], work.out[tokens[t] - work.first_token] + v * kLanes);
  }
};

// Goes through the tokens as many at a time as there are registers for, and then through the rest in halves of that.
template <class Half, class Work, int kCount = kHas32Registers ? 4 : 2>
void in_tiles(Work work) {
  for (; work.tokens.size() >= kCount; work.tokens = work.tokens.subspan(kCount)) {
    Half::template run<kCount>(work, work.tokens.data());
  }
  if constexpr (kCount > 1) in_tiles<Half, Work, kCount / 2>(work);
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
