// Runs the threads of a CUDA block as fibers. Each warp gets as far ahead of the others as barriers allow, so that a
// missing barrier shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/cuda/device.h"
#include "kernels/cuda/device/pack.cuh"

namespace pagoda::cuda::emulation {

// What CUDA's built-in variables would say to the running fiber.
struct Position {
  int thread = 0;
  int threads = 0;
  int block_x = 0;
  int block_y = 0;
  std::span<std::byte> shared;
};
inline constinit thread_local Position here;

using Entry = void (*)(const void* arguments);

// With `backwards`, blocks, warps and lanes take their turns in the opposite order.
void run_grid(const Kernel& kernel, Grid grid, const void* arguments, bool backwards);

// Ends the process.
[[noreturn]] void fault(std::string_view what);

// An instruction that a warp runs as one, given each lane's operands.
using Collective = void (*)(std::span<void* const, kWarp> lanes);

// These suspend the fiber. All who meet must come from the same line of the source.
void meet_warp(Collective instruction, void* operands, int line);
void meet_block(int line);

// The destination holds garbage until the thread waits.
void start_copy(void* to, const Words& bytes);
void finish_copies();

// Faults unless these 16 bytes are aligned and in shared memory.
void check_shared(const void* piece);

}  // namespace pagoda::cuda::emulation
