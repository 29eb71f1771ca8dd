// One model's keys and values in the CPU's arena.
#pragma once

#include <memory>

#include "kernels/cache.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/thread_pool.h"

namespace pagoda::cpu {

// `arena` is a CpuArena.
std::unique_ptr<KvCache> make_cpu_cache(const CacheSpec& spec, PageArena& arena, InstructionSet set, ThreadPool& pool);

}  // namespace pagoda::cpu
