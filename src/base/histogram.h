// Counts of values, in buckets whose bounds double.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pagoda {

struct Histogram {
  static constexpr size_t kBounds = 16;

  double first_bound = 1;
  std::array<uint64_t, kBounds + 1> counts{};  // of values above the bound before and up to `bound(i)`; last, the rest
  double sum = 0;

  double bound(size_t bucket) const { return first_bound * (1U << bucket); }

  void add(double value, uint64_t times = 1) {
    size_t bucket = 0;
    while (bucket < kBounds && value > bound(bucket)) ++bucket;
    counts[bucket] += times;
    sum += value * static_cast<double>(times);
  }
};

}  // namespace pagoda
