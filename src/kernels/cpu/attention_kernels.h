// The inner loops of attention, each the work of one thread. `vector/attention/` holds their source.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cache.h"
#include "kernels/cache_codec.h"
#include "kernels/cpu/cpu_arena.h"

namespace pagoda::cpu {

// Attention goes through a sequence in blocks, and sums up each segment apart so that threads can share a long one.
// Both start at fixed positions, which makes the result independent of how the work was divided.
inline constexpr int kBlockPages = 4;
inline constexpr int kBlockTokens = kBlockPages * kPageTokens;
inline constexpr int kSegmentTokens = cache_codec::kSpanTokens;

// RoPE at one position. Pair i of a head turns by the angle whose cosine is values[i], and whose sine is
// values[head_dim ÷ 2 + i].
struct Turns {
  const float* values = nullptr;  // null for no rotation
  bool interleaved = false;
};

// A query or a key as it was projected, with what is still to be done to it.
struct RawHead {
  const float* values;
  const Norm& norm;
  Turns turns;
};

// One KV head of one layer. In each page its keys come first, and then its values.
struct KvHead {
  PageColumn pages;
  PageColumn next_pages;  // of the head that a thread most likely reads after this one
  int head_dim = 0;
  CacheTypes types;

  // Its part of the layer's KeyProfile, if keys are quantised.
  const float* first = nullptr;
  const float* mean = nullptr;
  const float* balance = nullptr;
};

// The tokens that a query sees: those from `begin` up to `end`.
struct Sight {
  std::span<const PageId> pages;  // the part of the block table that its chunk reads
  int first_page = 0;             // where that part starts
  int begin = 0;
  int end = 0;

  bool overlaps(int position, int tokens) const { return begin < position + tokens && position < end; }
  int first_segment() const { return begin / kSegmentTokens; }
  int last_segment() const { return (end - 1) / kSegmentTokens; }
};

// Attention over some of a sequence's tokens, not yet divided by the total weight. Two of them can be merged.
struct alignas(64) PartialAttention {
  float weights[16];  // lanes to be added up; like `values`, relative to 2^max
  float values[kMaxHeadDim];
  float max;
};

// One query head of one token, and the working memory for it. Scores are in units of log 2.
struct alignas(64) QueryRow {
  int16_t words[kMaxHeadDim];  // the query, rounded
  float scores[kBlockTokens];
  int16_t weights[kBlockTokens];
  PartialAttention partial;

  Sight sight;
  float score_scale;   // of `query`
  float word_scale;    // of `words`
  float weight_scale;  // of `weights`
  float first_offset;  // what the score of key 0 gains from having a centre of its own

  alignas(64) float query[kMaxHeadDim];  // kept only if keys are quantised
};

struct AttentionKernels {
  // `span` is RoPE in the middle of the token's span. Threads must not store to the same head's page at once.
  void (*store_token)(const KvHead& head, const RawHead& key, const float* value, Turns span, PageId page,
                      int position);

  void (*load_query)(const KvHead& head, const RawHead& query, float score_scale, QueryRow& row);

  // Leaves each row's attention over one segment in its `partial`. Neighbouring rows read shared pages once.
  void (*attend_segment)(const KvHead& head, int segment, Turns span, std::span<QueryRow> rows);
  void (*merge)(PartialAttention& total, const PartialAttention& next, bool is_first, int head_dim);
  void (*finish)(const PartialAttention& total, float sink, int head_dim, float* out);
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
