// A stripe of quantised weights times a few tokens, in integer dot products.
#pragma once

#include "kernels/cpu/stripe.h"
#include "kernels/cpu/vector/dot.h"
#include "kernels/cpu/vector/rounding.h"
#include "kernels/cpu/vector/weight_stream.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// A quad's `kBits` from some planes, moved to bit `kPlace` of each byte, with other bits still around them.
template <int kBits, int kPlace, int kCount>
HWY_INLINE Ints load_bits(const Planes<uint32_t, kCount>& planes, int slab, int quad, int lane) {
  const Ints bits = load_words(&planes[slab * kBits + quad * kBits / 8][lane]);
  const int shift = kPlace - quad * kBits % 8;
  return shift >= 0 ? hn::ShiftLeftSame(bits, shift) : hn::ShiftRightSame(bits, -shift);
}

HWY_INLINE Ints repeat_low_half(Ints words) {
  alignas(16) static constexpr int32_t kBytes[] = {0x01000100, 0x05040504, 0x09080908, 0x0D0C0D0C};
  return hn::TableLookupBytes(words, hn::LoadDup128(kInts, kBytes));
}

// Inputs are rounded to 8 bits, with one step for each block of the weights.
template <DType kType>
class QuantizedTile {
 public:
  using Weights = StripeBlock<kType>;
  using Block = QuantBlock<kType>;

  static constexpr int kTokens = 6;
  static constexpr int kFetches = Weights::kColumns / 32;  // of the lookahead, for each block

  struct Input {
    int8_t codes[Weights::kColumns];
    // For each group: with mins, the sum of its codes; without, the start of a dot product that takes kZero away.
    std::conditional_t<!Block::kHasMins, int32_t, std::conditional_t<Block::kGroups == 1, float, int16_t>>
        sums[Block::kGroups];
    float step;
  };

  static void encode(const float* values, Input& out) {
    Floats largest = hn::Zero(kFloats);
    UNROLLED_FOR (v, Weights::kColumns / kLanes) largest = hn::Max(largest, hn::Abs(load(values + v * kLanes)));
    const float magnitude = max_of(largest), scale = magnitude > 1e-28F ? 127 / magnitude : 0;
    out.step = magnitude * (1.0F / 127);
    UNROLLED_FOR (slab, Weights::kColumns / 32) {
      const auto [low, high] = round_slab(values + slab * 32, scale, out.codes + slab * 32);
      if constexpr (Block::kGroupValues == 16) {
        out.sums[2 * slab] = group_sum(low.first, low.last);
        out.sums[2 * slab + 1] = group_sum(high.first, high.last);
      } else {
        out.sums[slab] = group_sum(low.first + high.first, low.last + high.last);
      }
    }
  }

  // `inputs` has kTokens entries for each block, of which kCount are used.
  template <int kCount, int kVectors>
  HWY_INLINE static void multiply(const Weights* weights, const Input* inputs, int blocks, int lane,
                                  WeightStream& ahead, Floats (&sums)[kCount][kVectors]) {
    for (const Weights* end = weights + blocks; weights < end; ++weights, inputs += kTokens) {
      Ints dots[kCount][kVectors];
      if constexpr (kRunColumns == Weights::kColumns) {
        ahead.fetch();
        dot_run(*weights, inputs, 0, 0, lane, dots);
        UNROLLED_FOR (t, kCount)
          UNROLLED_FOR (v, kVectors) dots[t][v] = widen(dots[t][v]);
      } else {
        dot_groups(*weights, inputs, lane, ahead, dots);
      }
      UNROLLED_FOR (v, kVectors) {
        const Floats step = load_step(*weights, lane + v * kLanes);
        UNROLLED_FOR (t, kCount) {
          Floats product = hn::Mul(hn::ConvertTo(kFloats, dots[t][v]), step);
          if constexpr (Block::kHasMins) {
            const Floats min_step = load_f16(&weights->min_step[0][lane + v * kLanes]);
            product = hn::NegMulAdd(dot_mins(*weights, inputs[t], lane + v * kLanes), min_step, product);
          }
          sums[t][v] = hn::MulAdd(product, splat(inputs[t].step), sums[t][v]);
        }
      }
    }
  }

 private:
  // The dot products take levels as unsigned bytes, with this added.
  static constexpr int kZero = kType == DType::kMXFP4 ? 12 : Block::kHasLevels ? 128 : Block::kZero;
  static constexpr bool kWide = kZero == 128;
  static constexpr bool kPairedSums = !kVnni && !kWide;  // a lane's dot product is in two halves of 16 bits

  // A run of columns is summed before it is scaled: a group, or as much of one as 16 bits can hold.
  static constexpr int kRunColumns = kPairedSums && Block::kHasMins && Block::kBits == 5 ? 16 : Block::kGroupValues;

  // An entry of Input::sums, from a group's PairSums.
  HWY_INLINE static int32_t group_sum(int first, int last) {
    if constexpr (Block::kHasMins) return first + last;
    if constexpr (kPairedSums) return (-first * kZero & 0xFFFF) | -last * kZero << 16;
    return kVnni ? -(first + last) * kZero : 0;
  }

  // The levels of one of the eight quads in a slab of 32 columns, a byte each.
  HWY_INLINE static Ints unpack(const Weights& weights, int slab, int quad, int lane) {
    constexpr int kLow = Weights::kLowBits, kHigh = Weights::kHighBits;
    Ints codes = load_bits<kLow, 0>(weights.low, slab, quad, lane);
    if constexpr (kLow < 8) codes = hn::And(codes, hn::Set(kInts, byte_mask(kLow)));
    if constexpr (kHigh > 0) {
      const Ints high = load_bits<kHigh, kLow>(weights.high, slab, quad, lane);
      codes = hn::OrAnd(codes, high, hn::Set(kInts, byte_mask(kHigh) << kLow));
    }
    if constexpr (Block::kHasLevels) {
      constexpr hn::Repartition<int8_t, decltype(kInts)> kBytes;
      alignas(16) static constexpr Levels kUnsigned = [] {
        Levels levels = Block::kLevels;
        for (int8_t& level : levels) level = static_cast<int8_t>(level + kZero);
        return levels;
      }();
      codes = hn::TableLookupBytes(hn::LoadDup128(kBytes, kUnsigned.data()), codes);
    }
    return codes;
  }

  HWY_INLINE static Floats load_step(const Weights& weights, int lane) {
    if constexpr (Block::kBf16Step) {
      constexpr hn::Rebind<uint8_t, decltype(kInts)> kBytes;
      return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::PromoteTo(kInts, hn::LoadU(kBytes, &weights.step[lane]))));
    } else {
      return load_f16(&weights.step[lane]);
    }
  }

  // In each lane, a byte of two neighbouring groups as two 16-bit numbers.
  HWY_INLINE static Ints load_min_pair(const Weights& weights, int pair, int lane) {
    constexpr hn::Repartition<int16_t, decltype(kInts)> kPairs;
    constexpr hn::Rebind<uint8_t, decltype(kPairs)> kBytes;
    return hn::BitCast(kInts, hn::PromoteTo(kPairs, hn::LoadU(kBytes, weights.min_pairs[pair][lane].data())));
  }

  // The scale of the group that has a slab's column `first`.
  HWY_INLINE static Ints load_scale(const Weights& weights, int slab, int first, int lane) {
    if constexpr (Block::kGroups == 1) {
      return hn::Set(kInts, 1);
    } else if constexpr (Weights::kScalesOverMins) {
      return hn::And(hn::ShiftRightSame(load_min_pair(weights, slab, lane), first + 4), hn::Set(kInts, 15));
    } else {
      constexpr hn::Rebind<int8_t, decltype(kInts)> kBytes;
      return hn::PromoteTo(kInts, hn::LoadU(kBytes, &weights.scales[group_of(slab, first)][lane]));
    }
  }

  static constexpr int group_of(int slab, int column) {
    return slab * (32 / Block::kGroupValues) + column / Block::kGroupValues;
  }

  // The dot products over the run that starts at a slab's column `first`.
  template <int kCount, int kVectors>
  HWY_INLINE static void dot_run(const Weights& weights, const Input* inputs, int slab, int first, int lane,
                                 Ints (&dots)[kCount][kVectors]) {
    const int group = group_of(slab, first);
    UNROLLED_FOR (t, kCount)
      UNROLLED_FOR (v, kVectors) {
        dots[t][v] = Block::kHasMins ? hn::Zero(kInts) : hn::Set(kInts, inputs[t].sums[group]);
      }
    UNROLLED_FOR (quad, kRunColumns / 4) {
      Ints codes[kVectors];
      UNROLLED_FOR (v, kVectors) codes[v] = unpack(weights, slab, first / 4 + quad, lane + v * kLanes);
      UNROLLED_FOR (t, kCount) {
        const Ints input = splat_word(inputs[t].codes + slab * 32 + first + quad * 4);
        UNROLLED_FOR (v, kVectors) {
          dots[t][v] = (kWide ? add_wide_byte_products : add_byte_products)(dots[t][v], codes[v], input);
        }
      }
    }
  }

  HWY_INLINE static Ints widen(Ints dots) {
    return kPairedSums ? add_pair_products(hn::Zero(kInts), dots, hn::Set(kInts, 0x10001)) : dots;
  }

  // The sum over a block's groups of scale × dot product, which is exact in 32 bits.
  template <int kCount, int kVectors>
  HWY_INLINE static void dot_groups(const Weights& weights, const Input* inputs, int lane, WeightStream& ahead,
                                    Ints (&totals)[kCount][kVectors]) {
    UNROLLED_FOR (t, kCount)
      UNROLLED_FOR (v, kVectors) totals[t][v] = hn::Zero(kInts);
#pragma GCC unroll 1
    for (int slab = 0; slab < Weights::kColumns / 32; ++slab) {
      ahead.fetch();
      UNROLLED_FOR (run, 32 / kRunColumns) {
        Ints dots[kCount][kVectors];
        dot_run(weights, inputs, slab, run * kRunColumns, lane, dots);
        UNROLLED_FOR (v, kVectors) {
          Ints scale = load_scale(weights, slab, run * kRunColumns, lane + v * kLanes);
          if constexpr (kPairedSums) scale = repeat_low_half(scale);
          UNROLLED_FOR (t, kCount) {
            totals[t][v] = kPairedSums ? add_pair_products(totals[t][v], dots[t][v], scale)
                                       : hn::Add(totals[t][v], hn::Mul(dots[t][v], scale));
          }
        }
      }
    }
  }

  // The sum over a block's groups of min × the sum of the inputs.
  HWY_INLINE static Floats dot_mins(const Weights& weights, const Input& input, int lane) {
    if constexpr (Block::kGroups == 1) {
      return splat(input.sums[0]);
    } else {
      Ints total = hn::Zero(kInts);
      UNROLLED_FOR (pair, Block::kGroups / 2) {
        Ints mins = load_min_pair(weights, pair, lane);
        if constexpr (Weights::kScalesOverMins) mins = hn::And(mins, hn::Set(kInts, byte_mask(4)));
        total = add_pair_products(total, mins, splat_word(&input.sums[2 * pair]));
      }
      return hn::ConvertTo(kFloats, total);
    }
  }
};

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
