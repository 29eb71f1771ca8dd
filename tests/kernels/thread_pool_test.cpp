#include "kernels/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>

namespace pagoda::cpu {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceAlsoAfterSleeping) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 3000; ++job) {
      if (job % 1000 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::vector<int> runs(job % 40);
      pool.run(job % 40, [&](int index, int thread) { runs[index] += thread < threads; });
      ASSERT_EQ(runs, std::vector<int>(job % 40, 1));
    }
  }
}

}  // namespace
}  // namespace pagoda::cpu
