// The most that this CPU can do: its memory bandwidth and its rates of multiply-adds.
#pragma once

#include <algorithm>
#include <chrono>

#include "kernels/cpu/instruction_set.h"

namespace pagoda::bench {

// Each is a rate a second. An operation is one multiply or one add.
struct Ceilings {
  double read_bytes;
  double int8_operations;
  double bf16_operations;
  double f32_operations;
};

Ceilings measure_ceilings(int threads, cpu::InstructionSet set);

// The shortest of several runs.
template <class Work>
double best_seconds(int runs, const Work& work) {
  double best = 1e9;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace pagoda::bench
