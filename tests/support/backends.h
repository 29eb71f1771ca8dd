// One suite for all backends: a test runs on each, beside the plain twin.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/reference/reference_backend.h"

namespace pagoda::test {

class BackendTest : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  void SetUp() override {
    if (std::ranges::count(cpu::supported_instruction_sets(), GetParam()) == 0) {
      GTEST_SKIP() << "this CPU lacks " << name_of(GetParam());
    }
    backend = make_backend(3);
  }

  static std::unique_ptr<Backend> make_backend(int threads) { return make_cpu_backend(threads, GetParam()); }

  std::unique_ptr<Backend> backend;
  std::unique_ptr<Backend> reference = make_reference_backend();
  std::mt19937 random{7};
};

inline std::string backend_name(const testing::TestParamInfo<cpu::InstructionSet>& test) {
  std::string name(name_of(test.param));
  std::ranges::replace_if(name, [](char c) { return !std::isalnum(c); }, '_');
  return name;
}

// The largest difference, as a share of the expected values' root mean square. NaN counts as infinite.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  double largest = actual.size() == expected.size() ? 0 : INFINITY;
  double squares = 0;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    largest = std::max<double>(largest, std::isnan(actual[i]) ? INFINITY : std::abs(actual[i] - expected[i]));
    squares += double{expected[i]} * expected[i];
  }
  return largest / std::sqrt(squares / static_cast<double>(expected.size()));
}

}  // namespace pagoda::test

#define TEST_ON_ALL_BACKENDS(Suite)                                                                             \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite,                                                                          \
                           testing::Values(cpu::InstructionSet::kAvx2, cpu::InstructionSet::kAvx2Vnni,          \
                                           cpu::InstructionSet::kAvx512Vnni, cpu::InstructionSet::kAvx512Bf16), \
                           test::backend_name)
