#include "kernels/cpu/cpu_backend.h"
#include "support/backends.h"

namespace pagoda::test {

std::vector<TestedBackend> tested_backends() {
  using enum cpu::InstructionSet;
  std::vector<TestedBackend> backends;
  for (const cpu::InstructionSet set : {kAvx2, kAvx2Vnni, kAvx512Vnni, kAvx512Bf16}) {
    // The cache is rounded to F16, and with AVX512-BF16 so are a BF16 model's activations, to BF16.
    TestedBackend backend{.name = std::string(name_of(set)), .logit_error = set == kAvx512Bf16 ? 0.1 : 0.01};
    std::ranges::replace_if(backend.name, [](char c) { return !std::isalnum(c); }, '_');
    if (std::ranges::count(cpu::supported_instruction_sets(), set) > 0) {
      backend.make = [set](int threads) { return make_cpu_backend(threads, set); };
    }
    backends.push_back(backend);
  }
  return backends;
}

}  // namespace pagoda::test
