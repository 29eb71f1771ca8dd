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

// The pool that lets one sequence reach a length of `tokens`, if its steps are cut to a page when room is short.
constexpr int64_t pages_to_run(std::span<const LayerGroup> groups, int64_t tokens) {
  const int64_t all = ceil_div<int64_t>(tokens, kPageTokens);
  int64_t pages = 0;
  for (const LayerGroup& group : groups) {
    pages += group.window == 0 ? all : std::min<int64_t>(all, ceil_div(group.window, kPageTokens) + 2);
  }
  return pages;
}

}  // namespace pagoda
