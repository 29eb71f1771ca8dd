// The table of kernels, which the sources in device/ fill in, whether nvcc compiles them or the emulation.
#pragma once

#include <array>

#include "kernels/cuda/cache_arguments.h"
#include "kernels/cuda/product_arguments.h"
#include "kernels/cuda/sample_arguments.h"

namespace pagoda::cuda {

struct Kernel {
  const void* entry = nullptr;
  int threads = 0;       // the most in a block, and the usual number
  int shared_bytes = 0;  // a launch may lower it, so that more blocks fit a multiprocessor
  bool operator==(const Kernel&) const = default;
};

template <class Arguments>
struct KernelFor : Kernel {};

inline constexpr int kProductWarps = 8;
inline constexpr std::array kProductTokens{8, 16, 32};  // that one block multiplies

// Of a block.
inline constexpr int kFinishColumns = 256;
inline constexpr int kFinishTokens = 4;
inline constexpr int kLowerTokens = 8;
inline constexpr int kBlendColumns = 512;

inline constexpr int kMaxExperts = 1024;         // a thread each
inline constexpr int kMaxActiveExperts = kWarp;  // a lane each

inline constexpr std::array kHeadDims{64, 128, 256};  // other sizes are padded to the next
inline constexpr int kNarrowRows = 16;
constexpr int wide_rows(int head_dim) { return head_dim > 128 ? 64 : 128; }
constexpr int stage_tokens(int head_dim) { return head_dim > 128 ? 32 : 64; }

// Attention's shared memory for keys, or for values. See stages.cuh.
constexpr int area_bytes(int head_dim, CacheType type) {
  return stage_tokens(head_dim) / kPageTokens * (sheet_bytes(head_dim, CacheType::kF16) + sheet_bytes(head_dim, type));
}

constexpr int attention_bytes(int rows, int head_dim, CacheTypes types) {
  return rows * head_dim * 2 + area_bytes(head_dim, types.keys) + area_bytes(head_dim, types.values);
}

struct Kernels {
  KernelFor<NormalizeArguments> normalize;
  KernelFor<PrepareArguments> prepare;
  KernelFor<FinishArguments> finish;
  KernelFor<SelectArguments> select;

  KernelFor<EmbedArguments> embed;
  KernelFor<ProductArguments> product[kDTypes.size()][kProductTokens.size()];
  KernelFor<ExpandArguments> expand[kDTypes.size()];

  KernelFor<LowerArguments> lower;
  KernelFor<RouteArguments> route;
  KernelFor<BlendArguments> blend;

  KernelFor<TurnsArguments> turns;
  KernelFor<CentreArguments> centre;
  KernelFor<StoreArguments> store;
  KernelFor<CopyPagesArguments> copy_pages;

  KernelFor<AttendArguments> attend_narrow[kHeadDims.size()];
  KernelFor<AttendArguments> attend_wide[kHeadDims.size()];
  KernelFor<MergeArguments> merge;

  KernelFor<SampleArguments> sample;
};

void add_row_kernels(Kernels& kernels);
void add_weight_kernels(Kernels& kernels);
void add_product_kernels(Kernels& kernels);
void add_adapter_kernel(Kernels& kernels);
void add_expert_kernels(Kernels& kernels);
void add_cache_kernels(Kernels& kernels);
void add_attention_kernels(Kernels& kernels);
void add_sample_kernel(Kernels& kernels);

inline Kernels all_kernels() {
  Kernels kernels;
  add_row_kernels(kernels);
  add_weight_kernels(kernels);
  add_product_kernels(kernels);
  add_adapter_kernel(kernels);
  add_expert_kernels(kernels);
  add_cache_kernels(kernels);
  add_attention_kernels(kernels);
  add_sample_kernel(kernels);
  return kernels;
}

}  // namespace pagoda::cuda
