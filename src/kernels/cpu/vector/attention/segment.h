// Attention through the block tables, with an online softmax, and the merging of its partial results.
#pragma once

#include "kernels/cpu/vector/attention/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// Outside the pages that a sight has, its nearest page stands in. Those scores are masked.
HWY_INLINE BlockPages block_pages(const PageColumn& column, const Sight& sight, int position) {
  const int first = position / kPageTokens - sight.first_page, last = static_cast<int>(sight.pages.size()) - 1;
  BlockPages pages;
  UNROLLED_FOR (page, kBlockPages) pages[page] = column[sight.pages[std::clamp(first + page, 0, last)]];
  return pages;
}

template <int kRows = kTileRows>
HWY_INLINE void score_rows(const BlockWords& keys, int head_dim, std::span<QueryRow> rows, BlockLookahead& ahead) {
  for (; rows.size() >= kRows; rows = rows.subspan(kRows))
    score_tile<kRows, tile_vectors(kRows)>(keys, head_dim, rows.data(), ahead);
  if constexpr (kRows > 1) score_rows<kRows - 1>(keys, head_dim, rows, ahead);
}

// So few rows wait for memory, and not for arithmetic, if the pages are read as they are.
inline constexpr int kStreamingRows = 4;

// Takes the pages in the order of their arrival.
template <int kRows = kStreamingRows>
HWY_INLINE void stream_scores(const BlockWords& keys, int head_dim, std::span<QueryRow> rows, BlockLookahead& ahead) {
  if (rows.size() == kRows) return score_tile<kRows, kSquareVectors>(keys, head_dim, rows.data(), ahead);
  if constexpr (kRows > 1) stream_scores<kRows - 1>(keys, head_dim, rows, ahead);
}

template <int kRows = kTileRows>
HWY_INLINE void mix_rows(const BlockWords& values, int head_dim, int position, std::span<QueryRow> rows,
                         BlockLookahead& ahead) {
  constexpr int kVectors = tile_vectors(kRows);
  for (; rows.size() >= kRows; rows = rows.subspan(kRows)) {
    int tokens = 0;
    for (QueryRow& row : rows.first(kRows)) {
      if (position == 0) row.scores[0] += row.first_offset;
      mask_scores(row, position);
      tokens = std::max(tokens, std::min(kBlockTokens, row.sight.end - position));
    }
    weigh_tile<kRows>(values, head_dim, rows.data());
    int first = 0;
    for (; first + kVectors * kLanes <= head_dim; first += kVectors * kLanes) {
      mix_tile<kRows, kVectors>(values, first, tokens, rows.data(), ahead);
    }
    for (; first < head_dim; first += kSquareChannels) {
      mix_tile<kRows, kSquareVectors>(values, first, tokens, rows.data(), ahead);
    }
  }
  if constexpr (kRows > 1) mix_rows<kRows - 1>(values, head_dim, position, rows, ahead);
}

// All rows go through the keys and then all through the values, so that the L1 cache need only hold one side.
inline void attend_block(const KvHead& head, const BlockPages& pages, const BlockPages& next_pages, int position,
                         std::span<QueryRow> rows) {
  const int head_dim = head.head_dim, count = static_cast<int>(rows.size());
  const int fetches = fetches_to_read(head.types.keys, head_dim) + fetches_to_read(head.types.values, head_dim) +
                      ceil_div(count, kTileRows) * fetches_of_tile(count, head_dim);
  // A stream fetches only three pages ahead, so that they are still in the L1 cache when their turn comes.
  const bool streams = count <= kStreamingRows && !is_quantized(head.types.keys);
  static_assert(kBlockPages == 4);
  const BlockPages wanted = streams ? BlockPages{pages[3], next_pages[0], next_pages[1], next_pages[2]} : next_pages;
  BlockLookahead ahead(wanted, static_cast<int>(head_bytes(head_dim, head.types)), fetches);
  BlockWords words;
  read_side<Side::kKeys>(head, pages, words, ahead);
  if (streams) {
    stream_scores(words, head_dim, rows, ahead);
  } else {
    score_rows(words, head_dim, rows, ahead);
  }
  read_side<Side::kValues>(head, pages, words, ahead);
  mix_rows(words, head_dim, position, rows, ahead);
}

HWY_INLINE auto first_to_see(std::span<QueryRow> rows, int position) {
  return std::ranges::find_if(rows, [=](const QueryRow& row) { return row.sight.overlaps(position, kBlockTokens); });
}

// What is read once the rows before `rest` are done with the block at `position`.
HWY_INLINE BlockPages next_block_pages(const KvHead& head, std::span<QueryRow> rows, std::span<QueryRow> rest,
                                       int position) {
  if (const auto row = first_to_see(rest, position); row != rest.end()) {
    return block_pages(head.pages, row->sight, position);
  }
  if (const auto row = first_to_see(rows, position + kBlockTokens); row != rows.end()) {
    return block_pages(head.pages, row->sight, position + kBlockTokens);
  }
  return block_pages(head.next_pages, rows[0].sight, rows[0].sight.begin / kBlockTokens * kBlockTokens);
}

// Each run of rows with the same pages in this block reads them once.
inline void attend_position(const KvHead& head, int position, std::span<QueryRow> rows) {
  for (auto first = first_to_see(rows, position); first != rows.end();) {
    const BlockPages pages = block_pages(head.pages, first->sight, position);
    const auto same_pages = [&, table = first->sight.pages](const Sight& sight) HWY_ATTR {
      const bool same_table = sight.pages.data() == table.data() && sight.pages.size() == table.size();
      return sight.overlaps(position, kBlockTokens) &&
             (same_table || block_pages(head.pages, sight, position) == pages);
    };
    auto end = first + 1;
    while (end != rows.end() && same_pages(end->sight)) ++end;
    const std::span<QueryRow> rest(end, rows.end());
    attend_block(head, pages, next_block_pages(head, rows, rest, position), position, {first, end});
    first = first_to_see(rest, position);
  }
}

// Quantised keys lack their centre. It adds the same to all of a row's scores in a segment, and so just to their `max`.
inline void attend_segment(const KvHead& head, int segment, Turns span, std::span<QueryRow> rows) {
  const int head_dim = head.head_dim;
  float centre[kMaxHeadDim];
  if (head.balance) find_centre(head, span, centre);
  const auto score_of = [&](const QueryRow& row, const float* key) HWY_ATTR {
    return head.balance ? dot_product(row.query, key, head_dim) * row.score_scale : 0;
  };
  for (QueryRow& row : rows) {
    if (segment == 0) row.first_offset = score_of(row, head.first) - score_of(row, centre);
    row.partial.max = -INFINITY;
    store(hn::Zero(kFloats), row.partial.weights);
    for (int i = 0; i < head_dim; i += kLanes) store(hn::Zero(kFloats), row.partial.values + i);
  }
  for (int position = segment * kSegmentTokens; position < (segment + 1) * kSegmentTokens; position += kBlockTokens) {
    attend_position(head, position, rows);
  }
  for (QueryRow& row : rows) row.partial.max += score_of(row, centre);
}

inline void merge(PartialAttention& total, const PartialAttention& next, bool is_first, int head_dim) {
  if (is_first) {
    total.max = next.max;
    store(load(next.weights), total.weights);
    return copy_head(next.values, head_dim, total.values);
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

inline void finish(const PartialAttention& total, float sink, int head_dim, float* out) {
  const float sink_weight = hn::GetLane(exp2(splat(std::min(sink - total.max, 100.0F))));
  const Floats scale = splat(1 / (sum_of(load(total.weights)) + sink_weight));
  for (int i = 0; i < head_dim; i += kLanes) store(hn::Mul(load(total.values + i), scale), out + i);
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
