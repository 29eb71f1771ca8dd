#include "kernels/cpu/instruction_set.h"

#include <array>

#include "base/error.h"

namespace pagoda::cpu {

std::string_view name_of(InstructionSet set) {
  constexpr std::array kNames{"AVX2", "AVX2 with VNNI", "AVX-512 with VNNI", "AVX-512 with VNNI and BF16"};
  return kNames[static_cast<size_t>(set)];
}

std::vector<InstructionSet> supported_instruction_sets() {
  if (!__builtin_cpu_supports("x86-64-v3")) return {};
  std::vector sets{InstructionSet::kAvx2};
  if (__builtin_cpu_supports("avxvnni")) sets.push_back(InstructionSet::kAvx2Vnni);
  if (__builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vnni")) {
    sets.push_back(InstructionSet::kAvx512Vnni);
    if (__builtin_cpu_supports("avx512bf16")) sets.push_back(InstructionSet::kAvx512Bf16);
  }
  return sets;
}

InstructionSet best_instruction_set() {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  if (sets.empty()) throw Error("this CPU lacks AVX2; in a virtual machine, set the CPU type to 'host'");
  // The BF16 dot product doubles the rate of F32 on AMD's cores, and halves it on Intel's.
  const bool slow_bf16 = sets.back() == InstructionSet::kAvx512Bf16 && !__builtin_cpu_is("amd");
  return slow_bf16 ? InstructionSet::kAvx512Vnni : sets.back();
}

}  // namespace pagoda::cpu
