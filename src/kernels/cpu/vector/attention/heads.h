// Arithmetic on one head of one token.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/cpu/attention_kernels.h"
#include "kernels/cpu/vector/attention/layout.h"
#include "kernels/cpu/vector/rows.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr int kSquareVectors = kSquareChannels / kLanes;

template <int kWidth = kLanes>
HWY_INLINE void rotate(float* head, int head_dim, Turns turns) {
  if (!turns.values) return;
  const int pairs = head_dim / 2;
  if constexpr (kWidth > 8) {
    if (pairs % kWidth != 0) return rotate<8>(head, head_dim, turns);
  }
  constexpr hn::FixedTag<float, kWidth> kPairs;
  for (int i = 0; i < pairs; i += kWidth) {
    const auto cosine = hn::LoadU(kPairs, turns.values + i);
    const auto sine = hn::LoadU(kPairs, turns.values + pairs + i);
    auto x = hn::LoadU(kPairs, head + i);
    auto y = hn::LoadU(kPairs, head + pairs + i);
    if (turns.interleaved) hn::LoadInterleaved2(kPairs, head + 2 * i, x, y);
    const auto turned_x = hn::NegMulAdd(y, sine, hn::Mul(x, cosine));
    const auto turned_y = hn::MulAdd(x, sine, hn::Mul(y, cosine));
    if (turns.interleaved) {
      hn::StoreInterleaved2(turned_x, turned_y, kPairs, head + 2 * i);
    } else {
      hn::StoreU(turned_x, kPairs, head + i);
      hn::StoreU(turned_y, kPairs, head + pairs + i);
    }
  }
}

HWY_INLINE void copy_head(const float* from, int head_dim, float* to) {
  for (int i = 0; i < head_dim; i += kLanes) store(load(from + i), to + i);
}

inline void prepare(const RawHead& head, int head_dim, float* out) {
  if (head.norm.scales) {
    normalize(head.values, head_dim, head.norm, out);
  } else {
    copy_head(head.values, head_dim, out);
  }
  rotate(out, head_dim, head.turns);
}

// The centre of a span's quantised keys.
inline void find_centre(const KvHead& head, Turns span, float* centre) {
  copy_head(head.mean, head.head_dim, centre);
  rotate(centre, head.head_dim, span);
}

HWY_INLINE float dot_product(const float* a, const float* b, int count) {
  Floats sum = hn::Zero(kFloats);
  for (int i = 0; i < count; i += kLanes) sum = hn::MulAdd(load(a + i), load(b + i), sum);
  return sum_of(sum);
}

// Lane i is the sum of the lanes of vector i, added up in the same order whatever i is.
template <int kCount, int kWidth = kLanes>
HWY_INLINE Floats sums_of(const Floats (&vectors)[kCount]) {
  if constexpr (kWidth == 1) {
    return vectors[0];
  } else {
    Floats halved[(kCount + 1) / 2];
    UNROLLED_FOR (i, (kCount + 1) / 2) {
      const Floats low = vectors[2 * i], high = vectors[std::min(2 * i + 1, kCount - 1)];
      halved[i] = hn::Add(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low));
    }
    return sums_of<(kCount + 1) / 2, kWidth / 2>(halved);
  }
}

HWY_INLINE float largest_magnitude(const float* values, int count) {
  Floats largest = hn::Zero(kFloats);
  for (int i = 0; i < count; i += kLanes) largest = hn::Max(largest, hn::Abs(load(values + i)));
  return max_of(largest);
}

template <class Scale>
HWY_INLINE Floats scales_of(Ints bytes) {
  return hn::BitCast(kFloats, hn::Add(hn::ShiftLeft<Scale::kShift>(bytes), hn::Set(kInts, Scale::kLeastBits)));
}

// The least scale at which a head's words are in range. Those of queries and keys must also be short enough.
template <Side kSide>
HWY_INLINE float least_scale(const float* head, int head_dim) {
  const float scale = largest_magnitude(head, head_dim) * (kFullWord / kLargestWord);
  if constexpr (kSide == Side::kValues) return scale;
  return std::max(scale, std::sqrt(dot_product(head, head, head_dim)) * (kFullWord / kLongestWords));
}

// Each lane's low word is the nearest integer to `values` × `factors`, if that fits.
HWY_INLINE Ints round_to_low_words(Floats values, Floats factors) {
  return hn::BitCast(kInts, hn::MulAdd(values, factors, splat(0x1.8p23F)));
}

HWY_INLINE void round_to_words(const float* head, int head_dim, float factor, int16_t* words) {
  constexpr hn::Rebind<int16_t, decltype(kInts)> kNarrow;
  for (int i = 0; i < head_dim; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kNarrow, hn::NearestInt(hn::Mul(load(head + i), splat(factor)))), kNarrow, words + i);
  }
}

inline constexpr auto kHadamard = [] {
  std::array<float, kSquareChannels * kSquareChannels> matrix{};
  for (unsigned i = 0; i < matrix.size(); ++i) {
    matrix[i] = std::popcount(i / kSquareChannels & i % kSquareChannels) % 2 == 0 ? 1 : -1;
  }
  return matrix;
}();

// The codec's `mix`: a matrix product within each 16 channels, and butterflies between them.
inline void mix_channels(float* head, int head_dim) {
  const int run = cache_codec::mixed_channels(head_dim);
  const Floats gain = splat(1 / std::sqrt(static_cast<float>(run)));
  for (float* group = head; group < head + head_dim; group += kSquareChannels) {
    Floats sums[kSquareVectors];
    UNROLLED_FOR (v, kSquareVectors) {
      sums[v] = hn::Zero(kFloats);
      UNROLLED_FOR (i, kSquareChannels)
        sums[v] = hn::MulAdd(splat(group[i]), load(&kHadamard[i * kSquareChannels + v * kLanes]), sums[v]);
    }
    UNROLLED_FOR (v, kSquareVectors) store(hn::Mul(sums[v], gain), group + v * kLanes);
  }
  for (int apart = kSquareChannels; apart < run; apart *= 2) {
    for (int i = 0; i < head_dim; i += kLanes) {
      if ((i & apart) != 0) continue;
      const Floats low = load(head + i), high = load(head + i + apart);
      store(hn::Add(low, high), head + i);
      store(hn::Sub(low, high), head + i + apart);
    }
  }
}

inline void load_query(const KvHead& head, const RawHead& raw, float score_scale, QueryRow& row) {
  const int head_dim = head.head_dim;
  alignas(64) float query[kMaxHeadDim];
  prepare(raw, head_dim, query);
  if (head.balance) {
    copy_head(query, head_dim, row.query);
    row.score_scale = score_scale;
    for (int i = 0; i < head_dim; i += kLanes) store(hn::Mul(load(query + i), load(head.balance + i)), query + i);
    mix_channels(query, head_dim);
  }
  const float scale = std::max(least_scale<Side::kKeys>(query, head_dim), WordScale::value(0));
  round_to_words(query, head_dim, kFullWord / scale, row.words);
  row.word_scale = scale * score_scale / (kFullWord * kFullWord);
}

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
