// Attention through the block tables, with an online softmax. A tile is a few query rows × a block of pages.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/cpu/attention_kernels.h"
#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr int kTileRows = 6;
inline constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

// As many vectors as there are registers for, with this many rows.
constexpr int tile_vectors(int rows) { return kHas32Registers || rows <= 2 ? 4 : 2; }

// Where a block's pages keep their keys.
using BlockKeys = std::array<const uint16_t*, kBlockPages>;

// Past the table's end, the last page stands in. Its scores are masked.
HWY_INLINE BlockKeys block_keys(const HeadPages& pages, const QueryRow& row, int position) {
  BlockKeys keys;
  UNROLLED_FOR (page, kBlockPages) {
    keys[page] = pages.keys(row.table[std::min<size_t>(position / kPageTokens + page, row.table.size() - 1)]);
  }
  return keys;
}

// Some rows' view of one block.
struct Block {
  BlockKeys keys;
  size_t values_offset;
  int position;
  int head_dim;
};

// Fetches a block's values while its keys are being read, and the next keys while its values are.
class BlockLookahead {
 public:
  static constexpr int kInterval = 4;  // dimensions of keys, or tokens of values, from one call to the next

  BlockLookahead(const Block& block, const BlockKeys& next_keys, int rows) : page_bytes_(block.head_dim * 32) {
    for (int page = 0; page < kBlockPages; ++page) {
      starts_[page] = block.keys[page] + block.values_offset;
      starts_[kBlockPages + page] = next_keys[page];
    }
    // One tile reads as much between two calls as each call fetches. Further tiles let the fetching slow down.
    const int tile_lines = kInterval * tile_vectors(std::min(rows, kTileRows)) * kLanes / 32;
    ahead_.lines = rows > kTileRows ? tile_lines / 2 : tile_lines;
    turn_page();
  }

  HWY_INLINE void fetch() {
    ahead_.fetch();
    if (ahead_.next == page_end_) turn_page();
  }

 private:
  HWY_INLINE void turn_page() {
    if (page_ == starts_.size()) {
      ahead_ = {};
      return;
    }
    ahead_.next = reinterpret_cast<const char*>(starts_[page_++]);
    page_end_ = ahead_.next + page_bytes_;
  }

  std::array<const uint16_t*, 2 * kBlockPages> starts_;
  int page_bytes_;
  size_t page_ = 0;
  const char* page_end_ = nullptr;
  Lookahead ahead_;
};

// scores = queries × keys
template <int kRows>
HWY_NOINLINE void score_tile(const Block& block, QueryRow* rows, BlockLookahead& ahead) {
  constexpr int kVectors = tile_vectors(kRows);
  const int head_dim = block.head_dim;
  for (int first = 0; first < kBlockTokens; first += kVectors * kLanes) {
    const uint16_t* keys[kVectors];
    UNROLLED_FOR (v, kVectors)
      keys[v] = block.keys[first / kPageTokens + v * kLanes / kPageTokens] + v * kLanes % kPageTokens;
    Floats sums[kRows][kVectors];
    UNROLLED_FOR (r, kRows)
      UNROLLED_FOR (v, kVectors) sums[r][v] = hn::Zero(kFloats);
    for (int from = 0; from < head_dim; from += ahead.kInterval) {
      ahead.fetch();
#pragma GCC unroll 4
      for (int dimension = from; dimension < from + ahead.kInterval; ++dimension) {
        Floats key[kVectors];
        UNROLLED_FOR (v, kVectors) key[v] = load_f16(keys[v] + dimension * kPageTokens);
        UNROLLED_FOR (r, kRows) {
          const Floats query = splat(rows[r].query[dimension]);
          UNROLLED_FOR (v, kVectors) sums[r][v] = hn::MulAdd(query, key[v], sums[r][v]);
        }
      }
    }
    UNROLLED_FOR (r, kRows)
      UNROLLED_FOR (v, kVectors) store(sums[r][v], rows[r].scores + first + v * kLanes);
  }
}

// Hides the scores of tokens that a row does not see.
HWY_INLINE void mask_scores(QueryRow& row, int visible) {
  UNROLLED_FOR (v, kBlockTokens / kLanes) {
    const auto seen = hn::Lt(hn::Iota(kFloats, v * kLanes), splat(static_cast<float>(visible)));
    store(hn::IfThenElse(seen, load(row.scores + v * kLanes), splat(kMinusInfinity)), row.scores + v * kLanes);
  }
}

HWY_INLINE Floats highest_scores(const QueryRow& row) {
  Floats highest = load(row.scores);
  UNROLLED_FOR (v, kBlockTokens / kLanes - 1) highest = hn::Max(highest, load(row.scores + (v + 1) * kLanes));
  return highest;
}

// Weights are relative to a score that need only be near the highest so far. So it moves seldom.
HWY_INLINE auto outgrows_reference(const QueryRow& row) {
  constexpr float kHeadroom = 16;
  return hn::Gt(highest_scores(row), splat(row.partial.max + kHeadroom));
}

inline void move_reference(QueryRow& row, int head_dim) {
  PartialAttention& partial = row.partial;
  const float max = max_of(highest_scores(row));
  const Floats scale = exp2(splat(partial.max - max));
  for (int i = 0; i < head_dim; i += kLanes) store(hn::Mul(load(partial.values + i), scale), partial.values + i);
  store(hn::Mul(load(partial.weights), scale), partial.weights);
  partial.max = max;
}

// Turns scores into weights. The usual path has no branch, so that the rows overlap.
template <int kRows>
HWY_NOINLINE void weigh_tile(QueryRow* rows, int head_dim) {
  auto any_outgrown = outgrows_reference(rows[0]);
  UNROLLED_FOR (r, kRows - 1) any_outgrown = hn::Or(any_outgrown, outgrows_reference(rows[r + 1]));
  if (!hn::AllFalse(kFloats, any_outgrown)) {
    for (QueryRow& row : std::span(rows, kRows)) {
      if (!hn::AllFalse(kFloats, outgrows_reference(row))) move_reference(row, head_dim);
    }
  }
  for (QueryRow& row : std::span(rows, kRows)) {
    const Floats max = splat(row.partial.max);
    Floats total = load(row.partial.weights);
    UNROLLED_FOR (v, kBlockTokens / kLanes) {
      const Floats weights = exp2(hn::Sub(load(row.scores + v * kLanes), max));
      store(weights, row.scores + v * kLanes);
      total = hn::Add(total, weights);
    }
    store(total, row.partial.weights);
  }
}

// partial values += weights × values, for the dimensions from `first`. Slots past `tokens` that it reads weigh
// nothing, and whatever they hold is finite.
template <int kRows, int kVectors>
HWY_NOINLINE void mix_tile(const Block& block, QueryRow* rows, int tokens, int first, BlockLookahead& ahead) {
  const int head_dim = block.head_dim;
  Floats sums[kRows][kVectors];
  UNROLLED_FOR (r, kRows)
    UNROLLED_FOR (v, kVectors) sums[r][v] = load(rows[r].partial.values + first + v * kLanes);
  for (int page = 0; page * kPageTokens < tokens; ++page) {
    const uint16_t* values = block.keys[page] + block.values_offset + first;
    const int end = std::min(tokens, (page + 1) * kPageTokens);
    for (int from = page * kPageTokens; from < end; from += ahead.kInterval) {
      ahead.fetch();
      UNROLLED_FOR (step, BlockLookahead::kInterval) {
        Floats value[kVectors];
        UNROLLED_FOR (v, kVectors) value[v] = load_f16(values + v * kLanes);
        values += head_dim;
        UNROLLED_FOR (r, kRows) {
          const Floats weight = splat(rows[r].scores[from + step]);
          UNROLLED_FOR (v, kVectors) sums[r][v] = hn::MulAdd(weight, value[v], sums[r][v]);
        }
      }
    }
  }
  UNROLLED_FOR (r, kRows)
    UNROLLED_FOR (v, kVectors) store(sums[r][v], rows[r].partial.values + first + v * kLanes);
}

template <int kRows = kTileRows>
HWY_INLINE void attend_tile(const Block& block, QueryRow* rows, int count, BlockLookahead& ahead) {
  if constexpr (kRows > 1) {
    if (count < kRows) return attend_tile<kRows - 1>(block, rows, count, ahead);
  }
  score_tile<kRows>(block, rows, ahead);
  int tokens = 0;  // A row that sees fewer than these gives the rest a weight of 0, which changes no sum.
  for (int r = 0; r < kRows; ++r) {
    const int visible = std::min(kBlockTokens, rows[r].length - block.position);
    if (visible < kBlockTokens) mask_scores(rows[r], visible);
    tokens = std::max(tokens, visible);
  }
  weigh_tile<kRows>(rows, block.head_dim);
  constexpr int kVectors = tile_vectors(kRows);
  int first = 0;
  for (; first + kVectors * kLanes <= block.head_dim; first += kVectors * kLanes) {
    mix_tile<kRows, kVectors>(block, rows, tokens, first, ahead);
  }
  for (; first < block.head_dim; first += 16) mix_tile<kRows, 16 / kLanes>(block, rows, tokens, first, ahead);
}

// After a head's last block, the thread most likely goes on to the next head.
HWY_INLINE BlockKeys next_block_keys(const HeadPages& pages, std::span<const QueryRow> rows, int position) {
  const int next = position + kBlockTokens;
  const auto row = std::ranges::find_if(rows, [next](const QueryRow& each) { return each.length > next; });
  return row != rows.end() ? block_keys(pages, *row, next) : block_keys(pages.next_head(), rows[0], 0);
}

inline void attend_segment(const HeadPages& pages, int segment, std::span<QueryRow> rows) {
  for (QueryRow& row : rows) {
    row.partial.max = kMinusInfinity;
    store(hn::Zero(kFloats), row.partial.weights);
    for (int i = 0; i < pages.head_dim; i += kLanes) store(hn::Zero(kFloats), row.partial.values + i);
  }
  const int count = static_cast<int>(rows.size());
  for (int position = segment * kSegmentTokens; position < (segment + 1) * kSegmentTokens; position += kBlockTokens) {
    // Each run of rows with the same pages here reads them once.
    for (int first = 0, end = 0; first < count; first = end) {
      end = first + 1;
      if (rows[first].length <= position) continue;
      Block block{block_keys(pages, rows[first], position), pages.values_offset(), position, pages.head_dim};
      const auto same_pages = [&](const QueryRow& row) HWY_ATTR {
        const bool same_table =
            row.table.data() == rows[first].table.data() && row.table.size() == rows[first].table.size();
        return row.length > position && (same_table || block_keys(pages, row, position) == block.keys);
      };
      while (end < count && same_pages(rows[end])) ++end;
      const bool more_here = end < count && rows[end].length > position;
      BlockLookahead ahead(block,
                           more_here ? block_keys(pages, rows[end], position) : next_block_keys(pages, rows, position),
                           end - first);
      for (int tile = first; tile < end; tile += kTileRows) attend_tile(block, &rows[tile], end - tile, ahead);
    }
  }
}

inline void rotate(float* head, int head_dim, const float* turns, bool interleaved) {
  constexpr hn::FixedTag<float, 8> kEight;  // half a head is a multiple of this
  const int pairs = head_dim / 2;
  for (int i = 0; i < pairs; i += 8) {
    const auto cosine = hn::LoadU(kEight, turns + i);
    const auto sine = hn::LoadU(kEight, turns + pairs + i);
    auto x = hn::LoadU(kEight, head + i);
    auto y = hn::LoadU(kEight, head + pairs + i);
    if (interleaved) hn::LoadInterleaved2(kEight, head + 2 * i, x, y);
    const auto turned_x = hn::NegMulAdd(y, sine, hn::Mul(x, cosine));
    const auto turned_y = hn::MulAdd(x, sine, hn::Mul(y, cosine));
    if (interleaved) {
      hn::StoreInterleaved2(turned_x, turned_y, kEight, head + 2 * i);
    } else {
      hn::StoreU(turned_x, kEight, head + i);
      hn::StoreU(turned_y, kEight, head + pairs + i);
    }
  }
}

inline void store_token(const float* key, const float* value, const HeadPages& pages, PageId page, int slot) {
  const int head_dim = pages.head_dim;
  uint16_t* keys = pages.keys(page) + slot;
  uint16_t* values = pages.values(page) + slot * head_dim;
  uint16_t halves[kMaxHeadDim];
  for (int i = 0; i < head_dim; i += kLanes) {
    store_f16(load(key + i), halves + i);
    store_f16(load(value + i), values + i);
  }
  for (int i = 0; i < head_dim; i += 16)
    UNROLLED_FOR (j, 16) keys[(i + j) * kPageTokens] = halves[i + j];
}

inline void merge(PartialAttention& total, const PartialAttention& next, bool is_first, int head_dim) {
  if (is_first) {
    total.max = next.max;
    store(load(next.weights), total.weights);
    for (int i = 0; i < head_dim; i += kLanes) store(load(next.values + i), total.values + i);
    return;
  }
  const float max = std::max(total.max, next.max);
  const Floats total_scale = exp2(splat(total.max - max));
  const Floats next_scale = exp2(splat(next.max - max));
  const auto combine = [&](float* to, const float* from)
                           HWY_ATTR { store(hn::MulAdd(load(from), next_scale, hn::Mul(load(to), total_scale)), to); };
  total.max = max;
  combine(total.weights, next.weights);
  for (int i = 0; i < head_dim; i += kLanes) combine(total.values + i, next.values + i);
}

inline void finish(const PartialAttention& total, int head_dim, float* out) {
  const Floats scale = splat(1 / sum_of(load(total.weights)));
  for (int i = 0; i < head_dim; i += kLanes) store(hn::Mul(load(total.values + i), scale), out + i);
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
