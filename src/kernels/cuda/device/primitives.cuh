// All that the kernels use of the GPU beyond plain C++. The tests have a host version of this one header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/device/pack.cuh"
#include "kernels/cuda/kernels.h"

#define DEVICE __device__ __forceinline__
#define UNROLLED_FOR(index, count) _Pragma("unroll") for (int index = 0; index < (count); ++index)

namespace pagoda::cuda {

// A kernel is a type with Arguments, run(), kThreads, kSharedBytes, and kBlocks, which should fit a multiprocessor.
template <class Body>
__global__ void __launch_bounds__(Body::kThreads, Body::kBlocks)
    entry(const __grid_constant__ typename Body::Arguments arguments) {
  Body::run(arguments);
}

template <class Body>
KernelFor<typename Body::Arguments> kernel_of() {
  return {{reinterpret_cast<const void*>(&entry<Body>), Body::kThreads, Body::kSharedBytes}};
}

DEVICE int thread_index() { return threadIdx.x; }
DEVICE int thread_count() { return blockDim.x; }
DEVICE int block_x() { return blockIdx.x; }
DEVICE int block_y() { return blockIdx.y; }

DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte shared_bytes[];
  return shared_bytes;
}

// Every thread of the block must reach a barrier, and every lane of the warp a shuffle, matrix load or mma.
DEVICE void barrier() { __syncthreads(); }
DEVICE void warp_barrier() { __syncwarp(); }

template <class T>
DEVICE T shuffle(T value, int from_lane) {
  return __shfl_sync(~0U, value, from_lane);
}

template <class T>
DEVICE T shuffle_xor(T value, int lane_mask) {
  return __shfl_xor_sync(~0U, value, lane_mask);
}

DEVICE uint32_t warp_max(uint32_t value) { return __reduce_max_sync(~0U, value); }

// Returns what was there.
DEVICE int atomic_add(int* counter, int amount) { return atomicAdd(counter, amount); }

template <class T>
DEVICE T load(const void* from) {
  return *static_cast<const T*>(from);
}

template <class T>
DEVICE void store(void* to, const T& value) {
  *static_cast<T*>(to) = value;
}

// For global memory that is read once and that the kernel does not write. It leaves the L1 cache to the rest.
DEVICE Words load_once(const void* from) {
  Words words;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(__cvta_generic_to_global(from)));
  return words;
}

DEVICE uint32_t shared_address(const void* pointer) { return static_cast<uint32_t>(__cvta_generic_to_shared(pointer)); }

// Starts to copy 16 bytes from global to shared memory, or to write zeros there if `wanted` is false.
DEVICE void copy_async(void* to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(wanted ? 16 : 0)
               : "memory");
}

// Waits for this thread's own copies.
DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Four 8 × 8 matrices of 16-bit values from shared memory. Lane 8m + r names row r of matrix m.
template <bool kTransposed>
DEVICE Words load_matrices(const void* row) {
  Words words;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
  return words;
}

// sums (16 × 8) += a (16 × 16) × b (16 × 8). With r = lane ÷ 4 and c = 2 × (lane mod 4), a lane holds pairs:
//   a at (r, c), (r + 8, c), (r, c + 8) and (r + 8, c + 8); b at (c, r) and (c + 8, r); sums at (r, c) and (r + 8, c).
template <bool kBf16 = false>
DEVICE void mma(Floats& sums, const Words& a, Pair b0, Pair b1) {
  if constexpr (kBf16) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// The instruction names the upper half first.
DEVICE Pair f16_pair(float first, float second) {
  Pair pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

DEVICE Pair bf16_pair(float first, float second) {
  Pair pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

DEVICE float widen_f16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE Pair f16_subtract(Pair a, Pair b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

DEVICE Pair f16_multiply_add(Pair a, Pair b, Pair c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// (bits & mask) | others, in one instruction.
DEVICE uint32_t mask_or(uint32_t bits, uint32_t mask, uint32_t others) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(others));
  return bits;
}

// Each nibble of the selector picks a byte: 0 to 3 from `low`, 4 to 7 from `high`.
DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) { return __byte_perm(low, high, selector); }

DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE uint32_t bits_of(float value) { return __float_as_uint(value); }
DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }

}  // namespace pagoda::cuda
