// The instruction sets that the vector kernels are compiled for, and which of them this CPU has.
#pragma once

#include <string_view>
#include <vector>

namespace pagoda::cpu {

enum class InstructionSet { kAvx2, kAvx2Vnni, kAvx512Vnni, kAvx512Bf16 };

std::string_view name_of(InstructionSet set);

// Oldest first.
std::vector<InstructionSet> supported_instruction_sets();

// Throws an Error on a CPU without AVX2.
InstructionSet best_instruction_set();

}  // namespace pagoda::cpu
