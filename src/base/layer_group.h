// The layers that share a block table, and how many pages a sequence needs for them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/ids.h"
#include "base/units.h"

namespace pagoda {

// A page holds kPageTokens tokens of all the layers of one group.
struct LayerGroup {
  int window = 0;  // in tokens; 0 for full attention
  int layers = 0;
};

// The groups of a model, as the pool sees them: all those with a window keep their pages for the widest.
struct Footprint {
  int full_groups = 0;
  int window_groups = 0;
  int window = 0;

  constexpr explicit Footprint(std::span<const LayerGroup> all) {
    for (const LayerGroup& group : all) {
      ++(group.window == 0 ? full_groups : window_groups);
      window = std::max(window, group.window);
    }
  }

  constexpr int groups() const { return full_groups + window_groups; }

  // The pages in each window group that let a sequence go on, if its steps are cut to a page when room is short.
  constexpr int window_pages() const { return ceil_div(window, kPageTokens) + 2; }

  // The first page that the window groups need in order to go on from anywhere in the page of `position`.
  constexpr int window_begin(int position) const {
    return std::max(0, position - position % kPageTokens - window + 1) / kPageTokens;
  }

  constexpr int64_t pages_to_run(int64_t tokens) const {
    const int64_t all = ceil_div<int64_t>(tokens, kPageTokens);
    return all * full_groups + std::min<int64_t>(all, window_pages()) * window_groups;
  }
};

// The pool that lets one sequence reach a length of `tokens`.
constexpr int64_t pages_to_run(std::span<const LayerGroup> groups, int64_t tokens) {
  return Footprint(groups).pages_to_run(tokens);
}

}  // namespace pagoda
