// The three steps of attention for a tile, which is a few query rows × a block. Both products are exact integer sums.
#pragma once

#include "kernels/cpu/vector/attention/read.h"
#include "kernels/cpu/vector/dot.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr int kTileRows = 6;
inline constexpr int kLinesAFetch = 4;

// As many vectors as there are registers for, with this many rows.
constexpr int tile_vectors(int rows) { return kHas32Registers || rows <= 2 ? 4 : 2; }

// How often a tile's two products call their lookahead, at least.
constexpr int fetches_of_tile(int rows, int head_dim) {
  return kBlockVectors / tile_vectors(rows) * head_dim / kLinesAFetch;
}

template <int kRows, int kVectors>
struct Sums {
  Ints at[kRows][kVectors];

  HWY_INLINE Sums() {
    UNROLLED_FOR (r, kRows)
      UNROLLED_FOR (v, kVectors) at[r][v] = hn::Zero(kInts);
  }

  // Adds kLinesAFetch lines of each vector, times as many pairs of each row. `pairs` are the first row's.
  HWY_INLINE void add(const int16_t* const (&lines)[kVectors], int offset, const int16_t* pairs) {
    UNROLLED_FOR (line, kLinesAFetch) {
      Ints words[kVectors];
      UNROLLED_FOR (v, kVectors) words[v] = load_words(lines[v] + offset + line * kLineWords);
      UNROLLED_FOR (r, kRows) {
        const Ints pair = splat_word(reinterpret_cast<const std::byte*>(pairs + 2 * line) + r * sizeof(QueryRow));
        UNROLLED_FOR (v, kVectors) at[r][v] = add_pair_products(at[r][v], pair, words[v]);
      }
    }
  }

  HWY_INLINE Floats floats(int r, int v) const { return hn::ConvertTo(kFloats, at[r][v]); }
};

// scores = queries × keys, for kVectors of tokens at a time.
template <int kRows, int kVectors>
HWY_NOINLINE void score_tile(const BlockWords& keys, int head_dim, QueryRow* rows, BlockLookahead& ahead) {
  constexpr int kFetchLines = kLinesAFetch * tile_vectors(kRows) / kVectors;
  for (int first = 0; first < kBlockTokens; first += kVectors * kLanes) {
    const int16_t* lines[kVectors];
    UNROLLED_FOR (v, kVectors)
      lines[v] = keys.pages[first / kPageTokens + v / kSquareVectors] + v % kSquareVectors * 2 * kLanes;
    Sums<kRows, kVectors> sums;
    int line = 0;
    do {
      if (line % kFetchLines == 0) ahead.fetch();
      sums.add(lines, line * kLineWords, rows->words + 2 * line);
      line += kLinesAFetch;
    } while (2 * line < head_dim);
    UNROLLED_FOR (r, kRows) {
      UNROLLED_FOR (v, kVectors) {
        const Floats scale = hn::Mul(load(keys.scales + first + v * kLanes), splat(rows[r].word_scale));
        store(hn::Mul(sums.floats(r, v), scale), rows[r].scores + first + v * kLanes);
      }
    }
  }
}

// Hides the scores of tokens that a row does not see, in the block at `position`.
HWY_INLINE void mask_scores(QueryRow& row, int position) {
  const int begin = row.sight.begin - position, end = row.sight.end - position;
  if (begin <= 0 && end >= kBlockTokens) return;
  UNROLLED_FOR (v, kBlockVectors) {
    const Floats token = hn::Iota(kFloats, v * kLanes);
    const auto seen = hn::And(hn::Ge(token, splat(begin)), hn::Lt(token, splat(end)));
    store(hn::IfThenElse(seen, load(row.scores + v * kLanes), splat(-INFINITY)), row.scores + v * kLanes);
  }
}

HWY_INLINE Floats highest_scores(const QueryRow& row) {
  Floats highest = load(row.scores);
  UNROLLED_FOR (v, kBlockVectors - 1) highest = hn::Max(highest, load(row.scores + (v + 1) * kLanes));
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

// Replaces each score by its weight × the scale of its value, and returns lanes that add up to their sum.
HWY_INLINE Floats exponentiate_scores(const BlockWords& values, QueryRow& row) {
  const Floats max = splat(row.partial.max);
  Floats total = load(row.partial.weights), scaled_total = hn::Zero(kFloats);
  UNROLLED_FOR (v, kBlockVectors) {
    const Floats weights = exp2(hn::Sub(load(row.scores + v * kLanes), max));
    const Floats scaled = hn::Mul(weights, load(values.scales + v * kLanes));
    store(scaled, row.scores + v * kLanes);
    total = hn::Add(total, weights);
    scaled_total = hn::Add(scaled_total, scaled);
  }
  store(total, row.partial.weights);
  return scaled_total;
}

// Rounds them to words that add up to the largest word, so that their products with the values cannot overflow.
template <int kRows>
HWY_INLINE void round_weights(QueryRow* rows, Floats sums) {
  constexpr float kLeastSum = 1e-25F;  // keeps the factor finite and the scale normal
  sums = hn::Max(sums, splat(kLeastSum));
  float factors[kLanes], scales[kLanes];
  store(hn::Div(splat(kLargestWord), sums), factors);
  store(hn::Mul(sums, splat(1 / (kLargestWord * kFullWord))), scales);
  UNROLLED_FOR (r, kRows) {
    QueryRow& row = rows[r];
    row.weight_scale = scales[r];
    const Floats factor = splat(factors[r]);
    const auto rounded = [&](int v) HWY_ATTR { return round_to_low_words(load(row.scores + v * kLanes), factor); };
    UNROLLED_FOR (i, kBlockVectors / 2)
      store_low_words(rounded(2 * i), rounded(2 * i + 1), row.weights + 2 * i * kLanes);
  }
}

// Turns scores into weights. The usual path has no branch, so that the rows overlap.
template <int kRows>
HWY_NOINLINE void weigh_tile(const BlockWords& values, int head_dim, QueryRow* rows) {
  auto any_outgrown = outgrows_reference(rows[0]);
  UNROLLED_FOR (r, kRows - 1) any_outgrown = hn::Or(any_outgrown, outgrows_reference(rows[r + 1]));
  if (!hn::AllFalse(kFloats, any_outgrown)) {
    for (QueryRow& row : std::span(rows, kRows)) {
      if (!hn::AllFalse(kFloats, outgrows_reference(row))) move_reference(row, head_dim);
    }
  }
  Floats totals[kRows];
  for (int r = 0; r < kRows; ++r) totals[r] = exponentiate_scores(values, rows[r]);
  round_weights<kRows>(rows, sums_of(totals));
}

// partial values += weights × values, for the channels from `first`. The tokens from `tokens` on weigh nothing.
template <int kRows, int kVectors>
HWY_NOINLINE void mix_tile(const BlockWords& values, int first, int tokens, QueryRow* rows, BlockLookahead& ahead) {
  Sums<kRows, kVectors> sums;
  int token = 0;
  do {
    const int16_t* square = values.pages[token / kPageTokens] + first / kSquareChannels * kSquareWords;
    const int16_t* lines[kVectors];
    UNROLLED_FOR (v, kVectors) lines[v] = square + v / kSquareVectors * kSquareWords + v % kSquareVectors * 2 * kLanes;
    ahead.fetch();
    sums.add(lines, token % kPageTokens / 2 * kLineWords, rows->weights + token);
    token += 2 * kLinesAFetch;
  } while (token < tokens);
  UNROLLED_FOR (r, kRows) {
    const Floats scale = splat(rows[r].weight_scale);
    UNROLLED_FOR (v, kVectors) {
      float* partial = rows[r].partial.values + first + v * kLanes;
      store(hn::MulAdd(sums.floats(r, v), scale, load(partial)), partial);
    }
  }
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
