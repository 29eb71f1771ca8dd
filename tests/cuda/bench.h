// What the parts of the survey share: the backend, a clock, the card's ceilings and the table.
#pragma once

#include <fmt/core.h>

#include <chrono>

#include "base/machine.h"
#include "cuda/survey.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/device.h"

namespace pagoda::test {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Bench {
  const SurveySizes& sizes;
  int threads = available_cores();
  std::unique_ptr<Backend> backend = make_cuda_backend(cuda::open_device(), threads);
  std::mt19937 random{1};
  double bytes_per_second = NAN;
  double flops = NAN;
  std::string table;

  // The first runs warm up, and make the graph.
  double best_seconds(const std::function<void()>& run) const {
    double best = INFINITY;
    for (int i = 0; i < sizes.runs; ++i) {
      const auto start = Clock::now();
      run();
      best = std::min(best, seconds_since(start));
    }
    return best;
  }

  double percent_of_bandwidth(double bytes, double seconds) const { return 100 * bytes / seconds / bytes_per_second; }
  std::string of_bandwidth(double bytes, double seconds) const {
    return fmt::format("{:.0f}% of the bandwidth", percent_of_bandwidth(bytes, seconds));
  }

  void add(std::string_view what, std::string_view figure, std::string_view remark = "") {
    table += fmt::format("{:<60}{:>18}  {}\n", what, figure, remark);
  }
};

// Adds a row for each kind of attention, product, mixture and copy.
void time_kernels(Bench& bench);

}  // namespace pagoda::test
