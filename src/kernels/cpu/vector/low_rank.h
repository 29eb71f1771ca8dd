// The two halves of a low-rank update, for a few tokens at a time.
#pragma once

#include <algorithm>

#include "kernels/cpu/low_rank.h"
#include "kernels/cpu/stripe.h"
#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// Goes through the tokens as many at a time as there are registers for, and then through the rest in halves of that.
template <class Half, int kCount = kHas32Registers ? 4 : 2>
HWY_INLINE void in_tiles(const Half& half, std::span<const int> tokens) {
  for (; tokens.size() >= kCount; tokens = tokens.subspan(kCount)) half.template run<kCount>(tokens.data());
  if constexpr (kCount > 1) in_tiles<Half, kCount / 2>(half, tokens);
}

struct Down {
  static constexpr int kAheadValues = 2048;

  const Reduction& work;
  Rows in;
  int rank;

  template <int kCount>
  HWY_INLINE void run(const int* tokens) const {
    const float* rows[kCount];
    Floats sums[kCount][kRankTile];
    UNROLLED_FOR (t, kCount) {
      rows[t] = in[tokens[t]];
      UNROLLED_FOR (r, kRankTile) sums[t][r] = hn::Zero(kFloats);
    }
    const uint16_t* down = work.down + rank * in.width;
    for (int column = 0; column < in.width; column += kPanel, down += kRankTile * kPanel) {
      UNROLLED_FOR (line, 2) __builtin_prefetch(down + kAheadValues + line * 32);
      UNROLLED_FOR (v, kPanel / kLanes) {
        UNROLLED_FOR (r, kRankTile) {
          const Floats weights = load_f16(down + r * kPanel + v * kLanes);
          UNROLLED_FOR (t, kCount) sums[t][r] = hn::MulAdd(weights, load(rows[t] + column + v * kLanes), sums[t][r]);
        }
      }
    }
    UNROLLED_FOR (t, kCount)
      UNROLLED_FOR (r, kRankTile) work.reduced[tokens[t]][rank + r] = sum_of(sums[t][r]) * work.scales[rank + r];
  }
};

// For the tile of ranks that starts at `rank`.
inline void reduce(const Reduction& work, Rows in, int rank) { in_tiles(Down{work, in, rank}, work.tokens); }

struct Up {
  const uint16_t* panels;  // the stripe's two
  Rows reduced;
  const StripeBiases& biases;

  template <int kCount>
  HWY_INLINE void run(const int* tokens) const {
    constexpr int kVectors = kStripeRows / kLanes;
    const float* in[kCount];
    float* out[kCount];
    Floats sums[kCount][kVectors];
    UNROLLED_FOR (t, kCount) {
      in[t] = reduced[tokens[t]];
      out[t] = biases.out[tokens[t] - biases.first_token];
      UNROLLED_FOR (v, kVectors) sums[t][v] = load(out[t] + v * kLanes);
    }
    for (size_t rank = 0, ranks = reduced.width; rank < ranks; ++rank) {
      UNROLLED_FOR (v, kVectors) {
        const Floats weights = load_f16(panels + (v * kLanes / kPanel * ranks + rank) * kPanel + v * kLanes % kPanel);
        UNROLLED_FOR (t, kCount) sums[t][v] = hn::MulAdd(weights, splat(in[t][rank]), sums[t][v]);
      }
    }
    UNROLLED_FOR (t, kCount)
      UNROLLED_FOR (v, kVectors) store(sums[t][v], out[t] + v * kLanes);
  }
};

// Returns how many stretches it named.
inline int expand(std::span<const Expansion> expansions, const StripeBiases& biases) {
  for (int lane = 0; lane < biases.outputs; lane += kLanes) {
    const Floats shared = biases.shared ? load(biases.shared + lane) : hn::Zero(kFloats);
    for (int row = 0; row < biases.out.count; ++row) store(shared, biases.out[row] + lane);
  }
  int stretches = 0;
  for (const Expansion& work : expansions) {
    const int offset = biases.first_output - work.first_output, ranks = work.reduced.width;
    if (offset <= -biases.outputs || offset >= work.outputs) continue;
    std::span<const int> tokens = work.tokens;
    if (const int end = biases.first_token + biases.out.count;
        tokens.front() < biases.first_token || tokens.back() >= end) {
      tokens = {std::ranges::lower_bound(tokens, biases.first_token), std::ranges::lower_bound(tokens, end)};
    }
    if (tokens.empty()) continue;
    const uint16_t* panels = work.up + offset * ranks;
    in_tiles(Up{panels, work.reduced, biases}, tokens);
    biases.ahead[stretches++] = {panels + kStripeRows * ranks, kStripeRows * ranks * int{sizeof(uint16_t)}};
  }
  return stretches;
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
