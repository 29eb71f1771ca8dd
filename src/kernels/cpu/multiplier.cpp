#include "kernels/cpu/multiplier.h"

#include <algorithm>

#include "base/units.h"
#include "kernels/cpu/stripe.h"

namespace pagoda::cpu {
namespace {

constexpr int kTileMultiple = 12;          // every kernel's tile of tokens divides this
constexpr size_t kInputBytes = 384 << 10;  // of inputs that stay in a core's L2 cache while the weights stream by

const PackedMatrix& matrix_of(const Multiplier::Factor& factor) {
  return static_cast<const PackedMatrix&>(*factor.linear->weights);
}

}  // namespace

void Multiplier::multiply(Rows in, const Norm& norm, std::span<const Factor> factors, Rows out) {
  encode(in, norm, factors);

  int stripes = 0;
  size_t token_bytes = 0;
  for (const PackedMatrix::Part& part : matrix_of(factors.front()).parts()) {
    stripes += part.stripes;
    token_bytes = std::max(token_bytes, encoded_[static_cast<size_t>(part.type)].token_bytes);
  }
  // With fewer tokens than this in a band, reading the weights again would cost more than missing the L2 cache.
  const int most_tokens = std::max<int>(4 * kTileMultiple, kInputBytes / token_bytes);
  const int band_tokens = round_up(ceil_div(in.count, ceil_div(in.count, most_tokens)), kTileMultiple);

  pool_.run(ceil_div(in.count, band_tokens) * stripes, [&](int task, int /*thread*/) {
    const int first_token = task / stripes * band_tokens;
    const Rows band{out[first_token], std::min(band_tokens, in.count - first_token), out.width, out.stride};
    for (const Factor& factor : factors) multiply_stripe(factor, task % stripes, first_token, band);
  });
}

void Multiplier::encode(Rows in, const Norm& norm, std::span<const Factor> factors) {
  for (Encoded& encoded : encoded_) encoded.data = nullptr;
  for (const Factor& factor : factors) {
    for (const PackedMatrix::Part& part : matrix_of(factor).parts()) {
      const auto type = static_cast<size_t>(part.type);
      Encoded& encoded = encoded_[type];
      encoded.token_bytes = kernels_.products[type].input_bytes(in.width);
      encoded.data = encoded.scratch.reserve<std::byte>(round_up(in.count, kTileMultiple) * encoded.token_bytes);
    }
  }

  constexpr int kTaskTokens = 2;
  pool_.run(ceil_div(in.count, kTaskTokens), [&](int task, int thread) {
    for (int token = task * kTaskTokens; token < std::min(in.count, (task + 1) * kTaskTokens); ++token) {
      float* row = in[token];
      if (norm.scales) {
        row = normalized_[thread].reserve<float>(in.width);
        kernels_.normalize(in[token], in.width, norm, row);
      }
      for (size_t type = 0; type < encoded_.size(); ++type) {
        if (encoded_[type].data) kernels_.products[type].encode_input(row, in.width, token, encoded_[type].data);
      }
    }
  });
}

void Multiplier::multiply_stripe(const Factor& factor, int stripe, int first_token, Rows out) const {
  const PackedMatrix& matrix = matrix_of(factor);
  const PackedMatrix::Part* part = matrix.parts().data();
  for (; stripe >= part->stripes; ++part) stripe -= part->stripes;

  const auto type = static_cast<size_t>(part->type);
  const int first_row = part->first_row + stripe * kStripeRows;
  const int rows = std::min(kStripeRows, part->rows - stripe * kStripeRows);
  kernels_.products[type].multiply({
      .stripe = part->stripe(stripe),
      .inputs = encoded_[type].data + first_token * encoded_[type].token_bytes,
      .columns = matrix.columns(),
      .bias = factor.linear->bias ? factor.linear->bias.get() + first_row : nullptr,
      .out = {out.data + first_row, out.count, rows, out.stride},
      .epilogue = factor.epilogue,
      .activation = factor.activation,
  });
}

}  // namespace pagoda::cpu
