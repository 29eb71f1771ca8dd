// The inner loops' view of a low-rank update: some tokens of one adapter, times one of its two halves.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/product_kernel.h"

namespace pagoda::cpu {

inline constexpr int kPanel = 16;  // inputs or outputs that lie side by side
inline constexpr int kRankTile = 4;

// reduced[token] = scales × down(in[token])
struct Reduction {
  const uint16_t* down;
  const float* scales;
  int ranks;
  std::span<const int> tokens;
  Rows reduced;
};

// Outputs from `first_output` on get up(reduced[token]), where `reduced` is as wide as `up` has ranks.
struct Expansion {
  const uint16_t* up;
  int first_output;
  int outputs;
  std::span<const int> tokens;  // ascending
  Rows reduced;
};

// A bias for each of some tokens, for one stripe: the matrix's own plus the token's updates.
struct StripeBiases {
  const float* shared;  // or null
  int first_output;
  int outputs;
  int first_token;
  Rows out;
  Stretch* ahead;  // room for one an expansion, to name what the next stripe will read
};

}  // namespace pagoda::cpu
