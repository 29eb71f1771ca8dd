// A stripe of weights times any number of tokens, tile by tile.
#pragma once

#include <algorithm>
#include <numbers>

#include "base/units.h"
#include "kernels/cpu/product_kernel.h"
#include "kernels/cpu/stripe.h"
#include "kernels/cpu/vector/weight_stream.h"

HWY_BEFORE_NAMESPACE();
namespace pagoda::cpu::PAGODA_ISA {

inline constexpr float kSwishLimit = 7;

// All are x × sigmoid(z): SiLU has z = x, and GELU's tanh form has z = 2 √(2/π) (x + 0.044715 x³).
HWY_INLINE Floats activate(Floats x, Activation activation) {
  Floats z = x;
  if (activation == Activation::kGeluTanh) {
    z = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.07135482F), splat(1.5957691F)));
  } else if (activation == Activation::kClampedSwish) {
    x = hn::Min(x, splat(kSwishLimit));
    z = hn::Mul(x, splat(1.702F));
  }
  return hn::Div(x, hn::Add(splat(1), exp2(hn::Min(hn::Mul(z, splat(-std::numbers::log2e_v<float>)), splat(100)))));
}

HWY_INLINE Floats gated(Floats up, Activation activation) {
  if (activation != Activation::kClampedSwish) return up;
  return hn::Add(hn::Clamp(up, splat(-kSwishLimit), splat(kSwishLimit)), splat(1));
}

// `output` is a copy, which no store can change.
inline void write_tile(const Lanes<float>* tile, int first_token, int count, Output output) {
  for (int token = first_token; token < first_token + count; ++token, ++tile) {
    float* out = output.row(token);
    const Floats weight = splat(output.routes ? output.routes[token].weight : 1);
    for (int lane = 0; lane < output.rows.width; lane += kLanes) {
      Floats y = load(*tile + lane);
      if (output.bias.data) y = hn::Add(y, load(output.bias[token] + lane));
      if (output.epilogue == Epilogue::kAdd) y = hn::MulAdd(y, weight, load(out + lane));
      if (output.epilogue == Epilogue::kMultiply) y = hn::Mul(gated(y, output.activation), load(out + lane));
      if (output.epilogue == Epilogue::kActivate) y = activate(y, output.activation);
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

  static void multiply(const StripeProduct& product, const Output& output) {
    const int blocks = product.columns / Weights::kColumns;
    const int tokens = output.rows.count;

    // One pass is a plain stream. Several fetch the next stripe between them, so that memory is never idle.
    const auto* stripe = reinterpret_cast<const char*>(product.stripe);
    const int stripe_bytes = blocks * sizeof(Weights);
    const bool one_pass = tokens <= Tile::kTokens && passes_for(tokens) == 1;
    WeightStream stream{{stripe + (one_pass ? kStreamAheadBytes : stripe_bytes)},
                        reinterpret_cast<uintptr_t>(stripe + stripe_bytes),
                        product.upcoming};
    int lines_left = stripe_bytes / 64;
    for (const Stretch& other : product.upcoming.others) lines_left += other.bytes / 64 + 2;  // fetches overshoot it

    for (int first = 0; first < tokens; first += Tile::kTokens) {
      const int count = std::min(Tile::kTokens, tokens - first);
      const int fetches = passes_for(count) * blocks * Tile::kFetches;
      stream.ahead.lines = ceil_div(std::max(0, lines_left) * count, (tokens - first) * fetches);
      lines_left -= stream.ahead.lines * fetches;
      for (int t = 0; t < count; ++t) {
        for (int lane = 0; lane < kStripeRows; lane += 16) fetch_for_writing(output.row(first + t) + lane);
      }
      alignas(64) Lanes<float> tile[Tile::kTokens];
      multiply_tile<Tile::kTokens>(count, reinterpret_cast<const Weights*>(stripe),
                                   reinterpret_cast<const Input*>(product.inputs) + first * blocks, blocks, stream,
                                   tile);
      write_tile(tile, first, count, output);
    }
  }

  static constexpr int kStreamAheadBytes = 4096;

  // As much of the stripe's width as there are registers for.
  static constexpr int vectors_for(int tokens) { return tokens == 1 ? kStripeRows / kLanes : 2; }
  static constexpr int passes_for(int tokens) { return kStripeRows / (vectors_for(tokens) * kLanes); }

  template <int kCount>
  HWY_INLINE static void multiply_tile(int count, const Weights* weights, const Input* inputs, int blocks,
                                       WeightStream& ahead, Lanes<float>* tile) {
    if constexpr (kCount > 1) {
      if (count < kCount) return multiply_tile<kCount - 1>(count, weights, inputs, blocks, ahead, tile);
    }
    multiply_exactly<kCount>(weights, inputs, blocks, ahead, tile);
  }

  template <int kCount>
  HWY_NOINLINE static void multiply_exactly(const Weights* weights, const Input* inputs, int blocks,
                                            WeightStream& ahead, Lanes<float>* tile) {
    constexpr int kVectors = vectors_for(kCount);
    WeightStream local = ahead;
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
