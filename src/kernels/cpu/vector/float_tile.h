// A stripe of F32, F16 or BF16 weights times a few tokens.
#pragma once

#include "kernels/cpu/stripe.h"
#include "kernels/cpu/vector/dot.h"
#include "kernels/cpu/vector/weight_stream.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// Sums are in 32 bits. So are inputs, unless `kBf16Dot` rounds them to BF16 for an instruction that is twice as fast.
template <DType kType, bool kBf16Dot = false>
class FloatTile {
 public:
  using Weights = StripeBlock<kType>;

  static constexpr int kTokens = kHas32Registers ? 12 : 6;
  static constexpr int kFetches = 1;

  struct Input {
    std::conditional_t<kBf16Dot, uint16_t, float> values[Weights::kColumns];
  };

  static void encode(const float* values, Input& out) {
    for (int c = 0; c < Weights::kColumns; ++c) {
      if constexpr (kBf16Dot) {
        const auto bits = std::bit_cast<uint32_t>(values[c]);
        out.values[c] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;  // to the nearest, ties to even
      } else {
        out.values[c] = values[c];
      }
    }
  }

  template <int kCount, int kVectors>
  HWY_INLINE static void multiply(const Weights* weights, const Input* inputs, int blocks, int lane,
                                  WeightStream& ahead, Floats (&sums)[kCount][kVectors]) {
    constexpr int kStride = kBf16Dot ? 2 : 1;
    for (const Weights* end = weights + blocks; weights < end; ++weights, inputs += kTokens) {
      ahead.fetch();
#pragma GCC unroll 2
      for (int c = 0; c < Weights::kColumns; c += kStride) {
        Floats column[kVectors];
        UNROLLED_FOR (v, kVectors) column[v] = load_column(*weights, c, lane + v * kLanes);
        UNROLLED_FOR (t, kCount) {
          const Ints input = splat_word(&inputs[t].values[c]);
          UNROLLED_FOR (v, kVectors) {
            sums[t][v] = kBf16Dot ? add_bf16_products(sums[t][v], hn::BitCast(kInts, column[v]), input)
                                  : hn::MulAdd(column[v], hn::BitCast(kFloats, input), sums[t][v]);
          }
        }
      }
    }
  }

 private:
  HWY_INLINE static Floats load_column(const Weights& weights, int column, int lane) {
    const void* values = &weights.values[column / Weights::kLaneColumns][lane];
    if constexpr (kType == DType::kF16) return load_f16(values);
    const Ints words = load_words(values);
    if constexpr (kType == DType::kF32 || kBf16Dot) return hn::BitCast(kFloats, words);
    return hn::BitCast(kFloats, column % 2 ? hn::And(words, hn::Set(kInts, ~0xFFFF)) : hn::ShiftLeft<16>(words));
  }
};

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
