// The backend that runs on this machine's cores.
#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/instruction_set.h"

namespace pagoda {

std::unique_ptr<Backend> make_cpu_backend(int threads, cpu::InstructionSet set = cpu::best_instruction_set());

}  // namespace pagoda
