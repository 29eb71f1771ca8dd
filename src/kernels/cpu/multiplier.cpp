#include "kernels/cpu/multiplier.h"

#include <algorithm>

#include "base/units.h"

namespace pagoda::cpu {
namespace {

constexpr size_t kInputBytes = 384 << 10;  // of inputs that stay in a core's L2 cache while the weights stream by

const PackedUpdates& updates_of(const Factor& factor) {
  return static_cast<const PackedUpdates&>(*factor.linear->updates);
}

}  // namespace

void Multiplier::multiply(Rows in, const Norm& norm, const Factors& factors, Rows out) {
  if (in.count == 0) return;
  prepare(in, norm, factors);

  // With fewer tokens than this in a band, reading the weights again would cost more than missing the L2 cache.
  const int most_tokens = std::max<int>(4 * kTileMultiple, kInputBytes / operand_.token_bytes());
  const int band_tokens = round_up(ceil_div(in.count, ceil_div(in.count, most_tokens)), kTileMultiple);
  const int stripes = factors.stripes();

  pool_.run(ceil_div(in.count, band_tokens) * stripes, [&](int task, int thread) {
    const int first_token = task / stripes * band_tokens;
    const Rows band{out[first_token], std::min(band_tokens, in.count - first_token), out.width, out.stride};
    for (int index = 0; index < factors.size(); ++index) {
      const Factor& factor = factors[index];
      const Stripe stripe = factor.matrix().stripe(task % stripes);
      Output output = factor.output(stripe, band);
      if (reduced_[index].count > 0) {
        output.bias = adapters_.expand(updates_of(factor), reduced_[index], stripe, first_token, output, thread);
      }
      operand_.multiply(stripe, factors.after(index, task % stripes), first_token, output);
    }
  });
}

void Multiplier::prepare(Rows in, const Norm& norm, const Factors& factors) {
  // Adapters read the normalised rows too. Otherwise each is needed only while it is encoded.
  const bool adapted = adapts(factors[0]) || adapts(factors[factors.size() - 1]);
  if (adapted) in = normalizer_.rows(in, norm);

  factors.prepare(operand_, in.count);
  for_rows(pool_, in.count, [&](int token, int thread) {
    operand_.put(token, adapted ? in[token] : normalizer_.row(in[token], in.width, norm, thread));
  });

  for (int index = 0; index < factors.size(); ++index) {
    reduced_[index] = {};
    if (!adapts(factors[index])) continue;
    const PackedUpdates& updates = updates_of(factors[index]);
    reduced_[index] = reduced_scratch_[index].rows(in.count, updates.most_ranks());
    adapters_.reduce(updates, in, reduced_[index]);
  }
}

}  // namespace pagoda::cpu
