// The inner loops' view of a low-rank update: some tokens of one adapter, times one of its two halves.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/rows.h"

namespace pagoda::cpu {

inline constexpr int kPanel = 16;  // inputs or outputs that lie side by side
inline constexpr int kRankTile = 4;

// out[token] = scales × down(in[token]), for `out.width` ranks.
struct Reduction {
  const uint16_t* down;
  const float* scales;
  std::span<const int> tokens;
  Rows in;
  Rows out;
};

// out[token − first_token] += up(in[token]), for `in.width` ranks and the two panels of a stripe.
struct Expansion {
  const uint16_t* up;
  std::span<const int> tokens;
  int first_token;
  Rows in;
  Rows out;
};

}  // namespace pagoda::cpu
