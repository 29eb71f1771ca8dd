#include "cuda/emulation/block.h"

#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

// Saves the registers that a call preserves, leaves the stack pointer in `*from`, and goes on where `to` was saved.
// swapcontext would make a system call each time.
extern "C" void pagoda_switch_fiber(void** from, void* to);
asm(R"(
  .pushsection .text
pagoda_switch_fiber:
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  pop %rax
  jmp *%rax
  .popsection
)");

// That check keeps frames on the heap, and expects them to end in the order of one stack.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "detect_stack_use_after_return=0"; }

namespace pagoda::cuda::emulation {
namespace {

constexpr size_t kStackWords = 8192 + 24;  // no power of two, which would crowd one set of the cache
constexpr int kSavedRegisters = 6;
constexpr int kGarbage = 0xFF;  // a NaN in every type
constexpr int kFinished = -1;

// Where a fiber waits: at a collective, at a barrier if it has none, or at the end of the kernel.
struct Stop {
  Collective instruction = nullptr;
  int line = 0;
  bool operator==(const Stop&) const = default;
};

struct Fiber {
  std::unique_ptr<void*[]> stack = std::make_unique_for_overwrite<void*[]>(kStackWords);
  void* resume = nullptr;
  Stop stop;
  void* operands = nullptr;
  std::vector<std::pair<void*, Words>> copies;
};

struct Block {
  Entry entry = nullptr;
  const void* arguments = nullptr;
  bool backwards = false;
  void* scheduler = nullptr;
  std::vector<Fiber> fibers;

  int in_turn(int index, int count) const { return backwards ? count - 1 - index : index; }
};
constinit thread_local Block* block = nullptr;

void suspend(Stop stop) {
  Fiber& fiber = block->fibers[here.thread];
  fiber.stop = stop;
  pagoda_switch_fiber(&fiber.resume, block->scheduler);
}

void run_fiber() {
  block->entry(block->arguments);
  if (!block->fibers[here.thread].copies.empty()) fault("a thread ended with copies under way");
  suspend({nullptr, kFinished});
}

// Until it waits for the block.
Stop run_warp(int warp) {
  Fiber* fibers = &block->fibers[warp * kWarp];
  while (true) {
    for (int turn = 0; turn < kWarp; ++turn) {
      here.thread = warp * kWarp + block->in_turn(turn, kWarp);
      pagoda_switch_fiber(&block->scheduler, block->fibers[here.thread].resume);
    }
    std::array<void*, kWarp> operands;
    for (int lane = 0; lane < kWarp; ++lane) {
      if (fibers[lane].stop != fibers[0].stop) fault("the lanes of a warp diverged at a barrier or a collective");
      operands[lane] = fibers[lane].operands;
    }
    if (!fibers[0].stop.instruction) return fibers[0].stop;
    fibers[0].stop.instruction(operands);
  }
}

void run_block() {
  std::memset(here.shared.data(), kGarbage, here.shared.size());
  for (int thread = 0; thread < here.threads; ++thread) {
    // As if `run_fiber` had been called, which leaves the stack 8 bytes off a multiple of 16.
    void** top = block->fibers[thread].stack.get() + kStackWords;
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(&run_fiber);
    block->fibers[thread].resume = static_cast<void*>(top - 2 - kSavedRegisters);
  }
  const int warps = here.threads / kWarp;
  for (Stop stop; stop.line != kFinished;) {
    stop = run_warp(block->in_turn(0, warps));
    for (int turn = 1; turn < warps; ++turn) {
      if (run_warp(block->in_turn(turn, warps)) != stop) fault("the warps of a block diverged at a barrier");
    }
  }
}

}  // namespace

void run_grid(const Kernel& kernel, Grid grid, const void* arguments, bool backwards) {
  thread_local Block own;
  block = &own;
  own.entry = reinterpret_cast<Entry>(const_cast<void*>(kernel.entry));
  own.arguments = arguments;
  own.backwards = backwards;
  if (std::ssize(own.fibers) < grid.threads) own.fibers.resize(grid.threads);

  std::vector<Words> shared(kernel.shared_bytes / sizeof(Words) + (kernel.shared_bytes == 0 ? 1 : 0));
  here.shared = std::as_writable_bytes(std::span(shared)).first(kernel.shared_bytes);
  here.threads = grid.threads;
  for (int turn = 0; turn < grid.x * grid.y; ++turn) {
    const int index = own.in_turn(turn, grid.x * grid.y);
    here.block_x = index % grid.x;
    here.block_y = index / grid.x;
    run_block();
  }
}

void fault(std::string_view what) {
  fmt::print(stderr, "emulated CUDA fault: {} (block {}, {}; thread {})\n", what, here.block_x, here.block_y,
             here.thread);
  std::abort();
}

void meet_warp(Collective instruction, void* operands, int line) {
  block->fibers[here.thread].operands = operands;
  suspend({instruction, line});
}

void meet_block(int line) { suspend({nullptr, line}); }

void start_copy(void* to, const Words& bytes) {
  check_shared(to);
  std::memset(to, kGarbage, sizeof(bytes));
  block->fibers[here.thread].copies.emplace_back(to, bytes);
}

void finish_copies() {
  auto& copies = block->fibers[here.thread].copies;
  for (const auto& [to, bytes] : copies) std::memcpy(to, &bytes, sizeof(bytes));
  copies.clear();
}

void check_shared(const void* piece) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(piece) - reinterpret_cast<uintptr_t>(here.shared.data());
  if (offset >= here.shared.size()) fault("an address outside shared memory");
  if (offset % sizeof(Words) != 0) fault("a misaligned access");
}

}  // namespace pagoda::cuda::emulation
