// What the host hands to the kernels that write pages and attend to them. See arguments.h.
#pragma once

#include "kernels/cache.h"
#include "kernels/cache_codec.h"
#include "kernels/cuda/arguments.h"

namespace pagoda::cuda {

constexpr bool has_codes(CacheType type) { return type != CacheType::kF16 && type != CacheType::kBF16; }

// A sheet has the keys, or the values, of one KV head in a page: token after token in 16 bits, or as in sheet.cuh.
constexpr int sheet_bytes(int head_dim, CacheType type) {
  return static_cast<int>(head_bytes(head_dim, {type, type}) / 2);
}

// One layer's part of every page: for each KV head a sheet of keys, and then one of values.
struct Pages {
  std::byte* data = nullptr;
  size_t page_bytes = 0;
  AttentionShape shape;
  CacheTypes types;
  int key_bytes = 0;  // of a sheet
  int value_bytes = 0;

  constexpr std::byte* keys(PageId page, int kv_head) const {
    return data + index_of(page) * page_bytes + kv_head * (key_bytes + value_bytes);
  }
  bool operator==(const Pages&) const = default;
};

// One layer's centres of quantised keys: key 0's, and then each span's. They are balanced and mixed like the keys and
// held in F16, so that adding them back is part of the multiply-add that expands a key.
struct Centres {
  uint16_t* values = nullptr;  // none for centres of 0

  static constexpr int index_at(int position) { return position == 0 ? 0 : 1 + position / cache_codec::kSpanTokens; }
  constexpr uint16_t* at(int index, int kv_head, const AttentionShape& shape) const {
    return values + (index * shape.kv_heads + kv_head) * shape.head_dim;
  }
  constexpr uint16_t* of(int position, int kv_head, const AttentionShape& shape) const {
    return at(index_at(position), kv_head, shape);
  }
  bool operator==(const Centres&) const = default;
};

struct alignas(8) Turn {
  float cosine;
  float sine;
};

struct TurnsArguments {
  const int* positions;
  const float* frequencies;
  int pairs;
  float magnitude;
  Turn* out;
  bool operator==(const TurnsArguments&) const = default;
};

struct CentreArguments {
  AttentionShape shape;
  const float* first;
  const float* mean;
  const float* balance;
  const Turn* turns;  // for each span and pair; none without RoPE
  bool interleaved;
  Centres out;
  bool operator==(const CentreArguments&) const = default;
};

struct StoreArguments {
  Rows qkv;
  NormView query_norm;
  NormView key_norm;
  const int* positions;
  const PageId* token_pages;
  const Turn* turns;  // for each token and pair; none without RoPE
  bool interleaved;
  const float* balance;  // none for 1
  Centres centres;
  Pages pages;
  bool operator==(const StoreArguments&) const = default;
};

struct CopyPagesArguments {
  std::byte* arena;
  size_t page_bytes;
  const PageCopy* copies;
  int count;
  bool operator==(const CopyPagesArguments&) const = default;
};

// Attention

inline constexpr int kNoWindow = 1 << 30;

// A query's part in one run of pages.
struct Visit {
  int in_row;
  int length;  // it sees up to here, and back as far as the window goes
  int out_row;
  int partial;  // where the result waits to be merged, or -1 if the query has no other part
};

// A block's work for each KV head: some rows × a run of pages. Visit v has the rows from v × (heads ÷ KV heads).
struct Task {
  int first_row;
  int rows;
  int begin;  // a position at the start of a page
  int end;
  int first_page;  // an index into the list's pages
};

struct TaskList {
  const Task* tasks;
  int count;
  const Visit* visits;
  const PageId* pages;
};

// Attention over part of a context, for each partial and head: the mean of the values, and the log₂ of their weight.
struct Partials {
  float* means;
  float* log_weights;
  bool operator==(const Partials&) const = default;
};

struct AttendArguments {
  const TaskList* list;
  Pages pages;
  Centres centres;
  int key_area_bytes;  // in shared memory
  Rows qkv;
  Rows out;
  Partials partials;
  float score_scale;   // times log₂ e
  int window;          // kNoWindow for full attention
  const float* sinks;  // by head, if there are any
  bool operator==(const AttendArguments&) const = default;
};

struct PartialRange {
  int first;
  int count;
};

struct MergeArguments {
  const PartialRange* ranges;  // for each row of `out`
  AttentionShape shape;
  const float* sinks;
  Partials partials;
  Rows out;
  bool operator==(const MergeArguments&) const = default;
};

}  // namespace pagoda::cuda
