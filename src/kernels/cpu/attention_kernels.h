// The inner loops of attention, each the work of one thread. `vector/attention/` holds their source.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cache.h"
#include "kernels/cpu/cpu_arena.h"

namespace pagoda::cpu {

// Attention goes through a sequence in blocks, and sums up each segment apart so that threads can share a long one.
// Both start at fixed positions, which makes the result independent of how the work was divided.
inline constexpr int kBlockPages = 4;
inline constexpr int kBlockTokens = kBlockPages * kPageTokens;
inline constexpr int kSegmentTokens = 8 * kBlockTokens;

// One KV head of one layer, in all the pages. In each, f16 keys lie as [dimension][token], so that scores need no
// horizontal sums, and f16 values as [token][dimension].
struct HeadPages {
  uint16_t* first;
  size_t extent_stride;
  int head_dim;

  size_t page_stride() const { return kPageTokens * head_dim; }
  size_t values_offset() const { return kExtentPages * page_stride(); }

  uint16_t* keys(PageId page) const {
    return first + index_of(page) / kExtentPages * extent_stride + index_of(page) % kExtentPages * page_stride();
  }
  uint16_t* values(PageId page) const { return keys(page) + values_offset(); }
  HeadPages next_head() const { return {first + 2 * values_offset(), extent_stride, head_dim}; }
};

// Attention over some of a sequence's tokens, not yet divided by the total weight. Two of them can be merged.
struct alignas(64) PartialAttention {
  float weights[16];  // lanes to be added up; like `values`, relative to 2^max
  float values[kMaxHeadDim];
  float max;
};

// One query head of one token, and the working memory for it.
struct alignas(64) QueryRow {
  float query[kMaxHeadDim];
  float scores[kBlockTokens];
  PartialAttention partial;
  std::span<const PageId> table;
  int length;  // how many tokens it sees
};

struct AttentionKernels {
  void (*normalize)(const float* in, int width, const Norm& norm, float* out);

  // Turns pair i of a head by the angle whose cosine is turns[i] and whose sine is turns[head_dim ÷ 2 + i].
  void (*rotate)(float* head, int head_dim, const float* turns, bool interleaved);
  void (*store_token)(const float* key, const float* value, const HeadPages& pages, PageId page, int slot);

  // Leaves each row's attention over one segment in its `partial`. Neighbouring rows read shared pages once.
  void (*attend_segment)(const HeadPages& pages, int segment, std::span<QueryRow> rows);
  void (*merge)(PartialAttention& total, const PartialAttention& next, bool is_first, int head_dim);
  void (*finish)(const PartialAttention& total, int head_dim, float* out);
};

namespace avx2 {
AttentionKernels attention_kernels();
}
namespace avx2_vnni {
AttentionKernels attention_kernels();
}
namespace avx512 {
AttentionKernels attention_kernels();
}

}  // namespace pagoda::cpu
