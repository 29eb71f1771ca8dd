// The host's version of the device primitives, which the emulated build finds in place of the real one.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "cuda/emulation/warp.h"

#define DEVICE inline
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define UNROLLED_FOR(index, count) for (int index = 0; index < (count); ++index)

namespace pagoda::cuda {

template <class Body>
KernelFor<typename Body::Arguments> kernel_of() {
  const emulation::Entry entry = [](const void* arguments) {
    Body::run(*static_cast<const Body::Arguments*>(arguments));
  };
  return {{reinterpret_cast<const void*>(entry), Body::kThreads, Body::kSharedBytes}};
}

inline int thread_index() { return emulation::here.thread; }
inline int thread_count() { return emulation::here.threads; }
inline int block_x() { return emulation::here.block_x; }
inline int block_y() { return emulation::here.block_y; }
inline std::byte* shared_memory() { return emulation::here.shared.data(); }

inline void barrier(int line = __builtin_LINE()) { emulation::meet_block(line); }

inline void warp_barrier(int line = __builtin_LINE()) {
  emulation::meet_warp([](std::span<void* const, kWarp>) {}, nullptr, line);
}

template <class T>
T shuffle(T value, int from_lane, int line = __builtin_LINE()) {
  emulation::ShuffleOperands operands{std::bit_cast<uint32_t>(value), from_lane};
  emulation::meet_warp(emulation::shfl, &operands, line);
  return std::bit_cast<T>(operands.result);
}

template <class T>
T shuffle_xor(T value, int lane_mask, int line = __builtin_LINE()) {
  return shuffle(value, thread_index() % kWarp ^ lane_mask, line);
}

inline uint32_t warp_max(uint32_t value, int line = __builtin_LINE()) {
  emulation::meet_warp(emulation::redux_max, &value, line);
  return value;
}

inline int atomic_add(int* counter, int amount) { return std::exchange(*counter, *counter + amount); }

inline void check_aligned(const void* address, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0) emulation::fault("a misaligned access");
}

template <class T>
T load(const void* from) {
  check_aligned(from, sizeof(T));
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void store(void* to, const T& value) {
  check_aligned(to, sizeof(T));
  std::memcpy(to, &value, sizeof(T));
}

inline Words load_once(const void* from) { return load<Words>(from); }

// The source must be a good address even if it is not wanted.
inline void copy_async(void* to, const void* from, bool wanted) {
  const auto bytes = load<Words>(from);
  emulation::start_copy(to, wanted ? bytes : Words{});
}

inline void wait_for_copies() { emulation::finish_copies(); }

template <bool kTransposed>
Words load_matrices(const void* row, int line = __builtin_LINE()) {
  emulation::LoadOperands operands{row};
  emulation::meet_warp(kTransposed ? emulation::ldmatrix_x4_trans : emulation::ldmatrix_x4, &operands, line);
  return operands.result;
}

template <bool kBf16 = false>
void mma(Floats& sums, const Words& a, Pair b0, Pair b1, int line = __builtin_LINE()) {
  emulation::MmaOperands operands{a, {{b0, b1}}, sums};
  emulation::meet_warp(kBf16 ? emulation::mma_m16n8k16_bf16 : emulation::mma_m16n8k16_f16, &operands, line);
  sums = operands.c;
}

inline uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
inline float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }

inline Pair f16_pair(float first, float second) {
  const auto narrow = [](float value) -> Pair { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); };
  return narrow(first) | narrow(second) << 16;
}

inline Pair bf16_pair(float first, float second) {
  const auto narrow = [](float value) -> Pair {
    return std::isnan(value) ? 0x7FFF : (bits_of(value) + 0x7FFF + (bits_of(value) >> 16 & 1)) >> 16;
  };
  return narrow(first) | narrow(second) << 16;
}

inline float widen_f16(uint16_t bits) { return std::bit_cast<_Float16>(bits); }

inline Pair f16_subtract(Pair a, Pair b) {
  return f16_pair(widen_f16(a) - widen_f16(b), widen_f16(a >> 16) - widen_f16(b >> 16));
}

inline Pair f16_multiply_add(Pair a, Pair b, Pair c) {
  return f16_pair(widen_f16(a) * widen_f16(b) + widen_f16(c),
                  widen_f16(a >> 16) * widen_f16(b >> 16) + widen_f16(c >> 16));
}

inline uint32_t mask_or(uint32_t bits, uint32_t mask, uint32_t others) { return (bits & mask) | others; }

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= ((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return picked;
}

inline float fast_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

}  // namespace pagoda::cuda
