#include "kernels/cpu/multiplier.h"

#include <algorithm>

#include "base/units.h"

namespace pagoda::cpu {
namespace {

constexpr size_t kInputBytes = 384 << 10;  // of inputs that stay in a core's L2 cache while the weights stream by

}  // namespace

void Multiplier::multiply(Rows in, const Norm& norm, const Factors& factors, Rows out) {
  if (in.count == 0) return;

  const bool adapted = adapters_.plan(factors.updates(), in.count);
  factors.prepare(operand_, in.count);
  const Rows kept =
      normalizer_.visit(in, norm, adapted, [&](int token, const float* row) { operand_.put(token, row); });
  if (adapted) adapters_.reduce(kept);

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
      Upcoming upcoming{factors.after(index, task % stripes)};
      if (adapted) upcoming.others = adapters_.expand(index, stripe, first_token, output, thread);
      operand_.multiply(stripe, upcoming, first_token, output);
    }
  });
}

}  // namespace pagoda::cpu
