// A stripe of weights times any number of tokens, tile by tile.
#pragma once

#include <algorithm>
#include <numbers>

#include "base/units.h"
#include "kernels/cpu/product_kernel.h"
#include "kernels/cpu/stripe.h"
#include "kernels/cpu/vector/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

// Both are x × sigmoid(z): SiLU has z = x, and GELU's tanh form has z = 2 √(2/π) (x + 0.044715 x³).
HWY_INLINE Floats activate(Floats x, Activation activation) {
  Floats z = x;
  if (activation == Activation::kGeluTanh)
    z = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.07135482F), splat(1.5957691F)));
  return hn::Div(x, hn::Add(splat(1), exp2(hn::Min(hn::Mul(z, splat(-std::numbers::log2e_v<float>)), splat(100)))));
}

inline void write_tile(const Lanes<float>* tile, int first_token, int count, const StripeProduct& product) {
  const Epilogue epilogue = product.epilogue;
  const Rows rows = product.out;
  const float* bias = product.bias;
  for (int t = 0; t < count; ++t) {
    float* out = rows[first_token + t];
    for (int lane = 0; lane < rows.width; lane += kLanes) {
      Floats y = load(&tile[t][lane]);
      if (bias) y = hn::Add(y, load(bias + lane));
      if (epilogue == Epilogue::kAdd) y = hn::Add(y, load(out + lane));
      if (epilogue == Epilogue::kMultiply) y = hn::Mul(y, load(out + lane));
      if (epilogue == Epilogue::kActivate) y = activate(y, product.activation);
      store(y, out + lane);
    }
  }
}

// `Tile` is a QuantizedTile or a FloatTile.
template <class Tile>
class Product {
 public:
  static ProductKernel kernel() { return {input_bytes, encode_input, multiply}; }

 private:
  using Weights = typename Tile::Weights;
  using Input = typename Tile::Input;

  static size_t input_bytes(int columns) { return columns / Weights::kColumns * sizeof(Input); }

  // Inputs lie as [tile][block][token], in the order in which they are read.
  static void encode_input(const float* row, int columns, int token, std::byte* inputs) {
    const int blocks = columns / Weights::kColumns;
    Input* input =
        reinterpret_cast<Input*>(inputs) + token / Tile::kTokens * Tile::kTokens * blocks + token % Tile::kTokens;
    for (int block = 0; block < blocks; ++block)
      Tile::encode(row + block * Weights::kColumns, input[block * Tile::kTokens]);
  }

  static void multiply(const StripeProduct& product) {
    const int blocks = product.columns / Weights::kColumns;
    const int tokens = product.out.count;

    // One pass is a plain stream. Several fetch the next stripe between them, so that memory is never idle.
    const auto* stripe = reinterpret_cast<const char*>(product.stripe);
    const char* next_stripe = stripe + blocks * sizeof(Weights);
    const bool one_pass = tokens <= Tile::kTokens && passes_for(tokens) == 1;
    Lookahead ahead{one_pass ? stripe + kStreamAheadBytes : next_stripe};
    const char* fetch_end = ahead.next + blocks * sizeof(Weights);

    for (int first = 0; first < tokens; first += Tile::kTokens) {
      const int count = std::min(Tile::kTokens, tokens - first);
      const int lines_left = std::max<int>(0, fetch_end - ahead.next) / 64;
      ahead.lines = ceil_div(lines_left * count, (tokens - first) * passes_for(count) * blocks * Tile::kFetches);
      for (int t = 0; t < count; ++t) {
        for (int lane = 0; lane < kStripeRows; lane += 16) fetch_for_writing(product.out[first + t] + lane);
      }
      alignas(64) Lanes<float> tile[Tile::kTokens];
      multiply_tile<Tile::kTokens>(count, reinterpret_cast<const Weights*>(stripe),
                                   reinterpret_cast<const Input*>(product.inputs) + first * blocks, blocks, ahead,
                                   tile);
      write_tile(tile, first, count, product);
    }
  }

  static constexpr int kStreamAheadBytes = 4096;

  // As much of the stripe's width as there are registers for.
  static constexpr int vectors_for(int tokens) { return tokens == 1 ? kStripeRows / kLanes : 2; }
  static constexpr int passes_for(int tokens) { return kStripeRows / (vectors_for(tokens) * kLanes); }

  template <int kCount>
  HWY_INLINE static void multiply_tile(int count, const Weights* weights, const Input* inputs, int blocks,
                                       Lookahead& ahead, Lanes<float>* tile) {
    if constexpr (kCount > 1) {
      if (count < kCount) return multiply_tile<kCount - 1>(count, weights, inputs, blocks, ahead, tile);
    }
    multiply_exactly<kCount>(weights, inputs, blocks, ahead, tile);
  }

  template <int kCount>
  HWY_NOINLINE static void multiply_exactly(const Weights* weights, const Input* inputs, int blocks, Lookahead& ahead,
                                            Lanes<float>* tile) {
    constexpr int kVectors = vectors_for(kCount);
    Lookahead local = ahead;
    for (int lane = 0; lane < kStripeRows; lane += kVectors * kLanes) {
      Floats sums[kCount][kVectors];
      UNROLLED_FOR (t, kCount)
        UNROLLED_FOR (v, kVectors) sums[t][v] = hn::Zero(kFloats);
      Tile::multiply(weights, inputs, blocks, lane, local, sums);
      UNROLLED_FOR (t, kCount)
        UNROLLED_FOR (v, kVectors) store(sums[t][v], &tile[t][lane + v * kLanes]);
    }
    ahead = local;
  }
};

}  // namespace pagoda::cpu::PAGODA_ISA
HWY_AFTER_NAMESPACE();
