// Attention through the block tables, with an online softmax. A tile is a few query rows × a block of pages.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/cpu/vector/vectors.h"
#include "kernels/cpu/vector_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr int kTileRows = 6;
inline constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

// As many vectors as there are registers for, with this many rows.
constexpr int tile_vectors(int rows) { return kHas32Registers || rows <= 2 ? 4 : 2; }

// Where a block's pages keep their keys. The values follow the keys.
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
  BlockKeys next_keys;  // what will be read after it
  int position;
  int head_dim;
};

// scores = queries × keys. With `fetch`, the block's values are fetched meanwhile.
template <int kRows>
HWY_NOINLINE void score_tile(const Block& block, QueryRow* rows, bool fetch) {
  constexpr int kVectors = tile_vectors(kRows);
  const int head_dim = block.head_dim;
  for (int first = 0; first < kBlockTokens; first += kVectors * kLanes) {
    const uint16_t* keys[kVectors];
    UNROLLED_FOR (v, kVectors)
      keys[v] = block.keys[first / kPageTokens + v * kLanes / kPageTokens] + v * kLanes % kPageTokens;
    Floats sums[kRows][kVectors];
    UNROLLED_FOR (r, kRows)
      UNROLLED_FOR (v, kVectors) sums[r][v] = hn::Zero(kFloats);
    for (int pair = 0; pair < head_dim; pair += 2) {
      UNROLLED_FOR (v, kVectors) {
        if (fetch && v * kLanes % kPageTokens == 0) __builtin_prefetch(keys[v] + (head_dim + pair) * kPageTokens);
      }
      UNROLLED_FOR (half, 2) {
        Floats key[kVectors];
        UNROLLED_FOR (v, kVectors) key[v] = load_f16(keys[v] + (pair + half) * kPageTokens);
        UNROLLED_FOR (r, kRows) {
          const Floats query = splat(rows[r].query[pair + half]);
          UNROLLED_FOR (v, kVectors) sums[r][v] = hn::MulAdd(query, key[v], sums[r][v]);
        }
      }
    }
    UNROLLED_FOR (r, kRows)
      UNROLLED_FOR (v, kVectors) store(sums[r][v], rows[r].scores + first + v * kLanes);
  }
}

// Turns a row's scores into weights, relative to the highest score so far.
HWY_INLINE void weigh_scores(QueryRow& row, int visible, int head_dim) {
  constexpr int kVectors = kBlockTokens / kLanes;
  PartialAttention& partial = row.partial;
  Floats scores[kVectors];
  UNROLLED_FOR (v, kVectors) scores[v] = load(row.scores + v * kLanes);
  if (visible < kBlockTokens) {
    UNROLLED_FOR (v, kVectors) {
      const auto seen = hn::Lt(hn::Iota(kFloats, v * kLanes), splat(static_cast<float>(visible)));
      scores[v] = hn::IfThenElse(seen, scores[v], splat(kMinusInfinity));
    }
  }
  Floats highest = scores[0];
  UNROLLED_FOR (v, kVectors) highest = hn::Max(highest, scores[v]);

  // The reference need only be near the highest score, so it moves seldom, and rescaling is rare.
  constexpr float kHeadroom = 16;
  Floats total = load(partial.weights);
  if (!hn::AllFalse(kFloats, hn::Gt(highest, splat(partial.max + kHeadroom)))) {
    const float max = max_of(highest);
    const Floats scale = exp2(splat(partial.max - max));
    for (int i = 0; i < head_dim; i += kLanes) store(hn::Mul(load(partial.values + i), scale), partial.values + i);
    total = hn::Mul(total, scale);
    partial.max = max;
  }
  const Floats max = splat(partial.max);
  UNROLLED_FOR (v, kVectors) {
    const Floats weights = exp2(hn::Sub(scores[v], max));
    store(weights, row.scores + v * kLanes);
    total = hn::Add(total, weights);
  }
  store(total, partial.weights);
}

// partial values += weights × values, for the dimensions from `first`. With `fetch`, the next keys are fetched.
template <int kRows, int kVectors>
HWY_NOINLINE void mix_tile(const Block& block, QueryRow* rows, int tokens, int first, bool fetch) {
  const int head_dim = block.head_dim;
  Floats sums[kRows][kVectors];
  UNROLLED_FOR (r, kRows)
    UNROLLED_FOR (v, kVectors) sums[r][v] = load(rows[r].partial.values + first + v * kLanes);
  for (int page = 0; page * kPageTokens < tokens; ++page) {
    const uint16_t* values = block.keys[page] + kPageTokens * head_dim + first;
    const uint16_t* ahead = block.next_keys[page] + first * kPageTokens;
    const int end = std::min(tokens, (page + 1) * kPageTokens);
    for (int token = page * kPageTokens; token < end; ++token, values += head_dim, ahead += kVectors * kLanes) {
      Floats value[kVectors];
      UNROLLED_FOR (v, kVectors) {
        if (fetch && v * kLanes % 32 == 0) __builtin_prefetch(ahead + v * kLanes);
        value[v] = load_f16(values + v * kLanes);
      }
      UNROLLED_FOR (r, kRows) {
        const Floats weight = splat(rows[r].scores[token]);
        UNROLLED_FOR (v, kVectors) sums[r][v] = hn::MulAdd(weight, value[v], sums[r][v]);
      }
    }
  }
  UNROLLED_FOR (r, kRows)
    UNROLLED_FOR (v, kVectors) store(sums[r][v], rows[r].partial.values + first + v * kLanes);
}

template <int kRows = kTileRows>
HWY_INLINE void attend_tile(const Block& block, QueryRow* rows, int count, bool fetch) {
  if constexpr (kRows > 1) {
    if (count < kRows) return attend_tile<kRows - 1>(block, rows, count, fetch);
  }
  score_tile<kRows>(block, rows, fetch);
  int tokens = 0;  // A row that sees fewer than these gives the rest a weight of 0, which changes no sum.
  for (int r = 0; r < kRows; ++r) {
    const int visible = std::min(kBlockTokens, rows[r].length - block.position);
    weigh_scores(rows[r], visible, block.head_dim);
    tokens = std::max(tokens, visible);
  }
  constexpr int kVectors = tile_vectors(kRows);
  int first = 0;
  for (; first + kVectors * kLanes <= block.head_dim; first += kVectors * kLanes) {
    mix_tile<kRows, kVectors>(block, rows, tokens, first, fetch);
  }
  for (; first < block.head_dim; first += 16) mix_tile<kRows, 16 / kLanes>(block, rows, tokens, first, fetch);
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
      Block block{block_keys(pages, rows[first], position), {}, position, pages.head_dim};
      const auto same_pages = [&](const QueryRow& row) HWY_ATTR {
        const bool same_table =
            row.table.data() == rows[first].table.data() && row.table.size() == rows[first].table.size();
        return row.length > position && (same_table || block_keys(pages, row, position) == block.keys);
      };
      while (end < count && same_pages(rows[end])) ++end;
      block.next_keys = end < count && rows[end].length > position
                            ? block_keys(pages, rows[end], position)
                            : block_keys(pages, rows[0], position + kBlockTokens);
      for (int tile = first; tile < end; tile += kTileRows) attend_tile(block, &rows[tile], end - tile, tile == first);
    }
  }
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
