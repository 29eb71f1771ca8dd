// One suite for all backends: a test runs on each, beside the plain twin.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "kernels/reference/reference_backend.h"
#include "kernels/reference/specimens.h"

namespace pagoda::test {

// Errors are as `relative_error` measures them.
struct TestedBackend {
  std::string name;
  std::function<std::unique_ptr<Backend>(int threads)> make;  // none if this machine cannot run it
  double logit_error;                                         // of a tiny model, against transformers
  double weight_error = 0;                                    // from rounding weights to F16
  double batch_error = 0;                                     // between two ways to cut the same work

  friend std::ostream& operator<<(std::ostream& out, const TestedBackend& backend) { return out << backend.name; }
};

// Each test program links its own list: the CPU's instruction sets, or CUDA.
std::vector<TestedBackend> tested_backends();

class BackendTest : public testing::TestWithParam<TestedBackend> {
 protected:
  void SetUp() override {
    if (!GetParam().make) GTEST_SKIP() << "this machine lacks " << GetParam().name;
    backend = make_backend(3);
  }

  static std::unique_ptr<Backend> make_backend(int threads) { return GetParam().make(threads); }

  std::unique_ptr<Backend> backend;
  std::unique_ptr<Backend> reference = make_reference_backend();
  std::mt19937 random{7};
};

}  // namespace pagoda::test

#define TEST_ON_ALL_BACKENDS(Suite) \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(test::tested_backends()), testing::PrintToStringParamName())
