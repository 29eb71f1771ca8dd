// The KV cache as a backend offers it: one arena of equal pages, and each model's attention over it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/batch.h"
#include "kernels/cache_type.h"
#include "kernels/rows.h"
#include "kernels/settings.h"

namespace pagoda {

struct ArenaShape {
  int pages = 0;
  size_t page_bytes = 0;
  size_t slice_bytes = 0;  // divides a page, and is a multiple of `head_bytes` for every model that uses the arena
};

// The pool's memory. A page belongs to whichever model last wrote to it, so a fresh one may hold any bytes.
class PageArena {
 public:
  virtual ~PageArena() = default;

  virtual const ArenaShape& shape() const = 0;

  // Host memory that `read` and `write` are quickest with.
  virtual std::shared_ptr<std::byte[]> allocate_host(size_t bytes) = 0;

  // Copy a whole page out or in, after the steps that have been submitted and before those to come. The host's bytes
  // belong to the arena until `wait` has returned.
  virtual void read(PageId page, std::span<std::byte> to) = 0;
  virtual void write(PageId page, std::span<const std::byte> from) = 0;
  virtual void wait() = 0;
};

struct AttentionShape {
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  // a multiple of 16, up to kMaxHeadDim
  bool operator==(const AttentionShape&) const = default;
};

inline constexpr int kMaxHeadDim = 256;

// What a layer's keys are like, so that quantised ones spend their bits on what varies (see cache_codec.h). Each has a
// float for every channel of every KV head, or all are empty, which stands for centres of 0 and a balance of 1.
struct KeyProfile {
  std::vector<float> first;    // the key at position 0, which most heads use as a sink
  std::vector<float> mean;     // of the other keys before RoPE, as far as it outlasts a span's turning
  std::vector<float> balance;  // over 1 where keys are large and queries small
};

struct LayerAttention {
  int group = 0;             // whose block table it goes through
  int place = 0;             // among the layers in that group's pages
  int window = 0;            // query q sees keys k with q − window < k ≤ q; 0 for all. The same throughout a group.
  int rope = 0;              // an index into the spec's
  std::vector<float> sinks;  // none, or a logit for each query head that joins the softmax's denominator
  KeyProfile keys;
};

struct CacheSpec {
  AttentionShape shape;
  CacheTypes types;
  float score_scale = 1;
  std::vector<Rope> ropes;
  std::vector<LayerAttention> layers;
};

// Whose attention is wanted: every token's, or only that of the last token of each draw's chunk.
enum class Queries { kAll, kDrawn };

// One model's pages, in the backend's own layout, and attention through the block tables.
class KvCache {
 public:
  virtual ~KvCache() = default;

  // Makes the batch's page copies and plans its attention. The batch must last until the step is submitted.
  virtual void begin_step(const Batch& batch) = 0;

  // A row of `qkv` holds a token's query heads, then its key heads, then its value heads. Normalises and rotates
  // each query and key, and writes keys and values to their pages. Afterwards only `attend` can make sense of `qkv`.
  virtual void store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) = 0;

  // Causal attention. `out` gets a row for each of `queries`.
  virtual void attend(int layer, Rows qkv, Queries queries, Rows out) = 0;
};

}  // namespace pagoda
