// What the host hands to each kernel. Arguments compare equal when a launch would be the same, which is how a step is
// matched with a graph; so whatever changes from one decode step to the next lies behind a pointer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/backend.h"

namespace pagoda::cuda {

inline constexpr int kWarp = 32;

struct NormView {
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  const float* scales = nullptr;
  const float* bias = nullptr;
  bool operator==(const NormView&) const = default;
};

inline NormView view_of(const Norm& norm) { return {norm.kind, norm.epsilon, norm.scales.get(), norm.bias.get()}; }

// Sampling

inline constexpr int kMaxTopLogprobs = 20;

struct Drawn {
  TokenId token;
  bool broken;  // the logits held a NaN or an infinity
  float logprob;
  TokenLogprob top[kMaxTopLogprobs];
};

// What changes one token's logit.
struct Adjustment {
  TokenId token = 0;
  float bias = 0;
  int occurrences = 0;  // 0 if it has not occurred, or else 1 plus its count in the answer
  bool banned = false;
  float original = 0;  // the kernel keeps the model's own logit here meanwhile
};

struct DrawSettings {
  float random;
  float temperature;
  int top_k;  // 0 keeps all
  float top_p;
  float min_p;
  float repetition_penalty;
  float presence_penalty;
  float frequency_penalty;
  int top_logprobs;  // -1 for no logprobs at all
  int pending_draw;  // the draw of the step before whose token the penalties have yet to count, or -1
  int adjustment_count;
  Adjustment* adjustments;  // each token once, and room for one more if a draw is pending
};

struct SampleArguments {
  Rows logits;
  const DrawSettings* draws;
  const Drawn* previous;
  Drawn* out;
  bool operator==(const SampleArguments&) const = default;
};

// Products

// The 16-bit inputs of a product: a row for each token, padded with zeros to its stride.
struct Inputs {
  uint16_t* values;
  int stride;
  float* scales;  // what each row must be multiplied by
  bool operator==(const Inputs&) const = default;
};

struct PrepareArguments {
  Rows in;
  NormView norm;
  Inputs out;
  bool bf16;
  bool operator==(const PrepareArguments&) const = default;
};

enum class Combine { kReplace, kAdd, kActivate, kMultiply, kGate };

// What becomes of a product's sums. With kGate there are two products: out = activation(first) × second.
struct Epilogue {
  Rows out;
  Combine combine;
  Activation activation;
  const float* scales;
  const float* bias;
  const float* second_bias;
  bool operator==(const Epilogue&) const = default;
};

// In the layout of weight_layout.h.
struct WeightView {
  const std::byte* data = nullptr;
  int slabs = 0;  // across a row
  bool operator==(const WeightView&) const = default;
};

// A warp multiplies a pair of tiles: neighbours in `first`, or one of each matrix for kGate.
struct ProductArguments {
  WeightView first;
  WeightView second;
  Inputs in;
  int pairs;
  int splits;  // the warps that share a pair
  Epilogue epilogue;
  bool operator==(const ProductArguments&) const = default;
};

struct ExpandArguments {
  WeightView weights;
  int first_tile;
  uint16_t* out;
  bool operator==(const ExpandArguments&) const = default;
};

struct FinishArguments {
  Rows sums;
  Rows second_sums;
  Epilogue epilogue;
  bool operator==(const FinishArguments&) const = default;
};

struct EmbedArguments {
  WeightView table;
  DType type;
  const int32_t* ids;
  const Drawn* previous;
  Rows out;
  Write write;
  bool operator==(const EmbedArguments&) const = default;
};

struct SelectArguments {
  Rows in;
  const int* indices;
  Rows out;
  bool operator==(const SelectArguments&) const = default;
};

// The cache

// One layer's pages. For each KV head, a page holds its tokens' keys and then their values, in F16.
struct Pages {
  uint16_t* data;
  AttentionShape shape;

  constexpr int head_values() const { return kPageTokens * shape.head_dim; }
  constexpr int page_values() const { return 2 * shape.kv_heads * head_values(); }
  constexpr uint16_t* keys(PageId page, int kv_head) const {
    return data + index_of(page) * page_values() + 2 * kv_head * head_values();
  }
  bool operator==(const Pages&) const = default;
};

struct Slot {
  PageId page;
  int position;
};

struct alignas(8) Turn {
  float cosine;
  float sine;
};

struct TurnsArguments {
  const Slot* slots;
  const float* frequencies;
  int pairs;
  float magnitude;
  Turn* out;
  bool operator==(const TurnsArguments&) const = default;
};

struct StoreArguments {
  Rows qkv;
  NormView query_norm;
  NormView key_norm;
  const Slot* slots;
  const Turn* turns;  // for each token and pair; none without RoPE
  bool interleaved;
  Pages pages;
  bool operator==(const StoreArguments&) const = default;
};

struct CopyPagesArguments {
  Pages first_layer;
  size_t layer_values;
  const PageCopy* copies;
  int count;
  bool operator==(const CopyPagesArguments&) const = default;
};

// Attention

// A query's part in one run of pages.
struct Visit {
  int in_row;
  int length;  // how many tokens it sees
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
  Rows qkv;
  Rows out;
  Partials partials;
  float score_scale;  // log₂ e ÷ √head_dim
  bool operator==(const AttendArguments&) const = default;
};

struct PartialRange {
  int first;
  int count;
};

struct MergeArguments {
  const PartialRange* ranges;  // for each row of `out`
  AttentionShape shape;
  Partials partials;
  Rows out;
  bool operator==(const MergeArguments&) const = default;
};

}  // namespace pagoda::cuda
