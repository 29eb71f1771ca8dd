// Bisection over counts.
#pragma once

#include <algorithm>
#include <ranges>

namespace pagoda {

// The highest of 1 to `most` that fits, or 0. Whatever is below one that fits must fit too.
int highest_that(int most, const auto& fits) {
  const auto counts = std::views::iota(1, most + 1);
  return static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
}

}  // namespace pagoda
