#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pagoda {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// The share of a pair's frequency that stays unscaled: 1 for fast pairs, 0 for slow ones.
float llama3_unscaled_share(const RopeSettings& settings, float frequency) {
  const float turns = static_cast<float>(settings.original_context) / (static_cast<float>(kTurn) / frequency);
  const auto range = static_cast<float>(settings.fast_turns - settings.slow_turns);
  if (range == 0) return turns > settings.fast_turns ? 1 : 0;
  return std::clamp((turns - static_cast<float>(settings.slow_turns)) / range, 0.0F, 1.0F);
}

// YaRN blends along the pair's index, and not along its turns.
float yarn_unscaled_share(const RopeSettings& settings, int head_dim, int pair) {
  const auto pair_with = [&](double turns) {
    return head_dim * std::log(settings.original_context / (turns * kTurn)) / (2 * std::log(settings.theta));
  };
  double first = pair_with(settings.fast_turns);
  double last = pair_with(settings.slow_turns);
  first = std::max(settings.truncate ? std::floor(first) : first, 0.0);
  last = std::min(settings.truncate ? std::ceil(last) : last, head_dim - 1.0);
  const auto range = static_cast<float>(first == last ? 0.001 : last - first);
  return 1 - std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / range, 0.0F, 1.0F);
}

float frequency_of(const RopeSettings& settings, int head_dim, int pair) {
  const auto factor = static_cast<float>(settings.factor);
  const float period =
      std::pow(static_cast<float>(settings.theta), static_cast<float>(2 * pair) / static_cast<float>(head_dim));
  const float plain = 1 / period;
  switch (settings.scaling) {
    case RopeScaling::kNone:
      break;
    case RopeScaling::kLinear:
      return plain / factor;
    case RopeScaling::kLlama3: {
      const float share = llama3_unscaled_share(settings, plain);
      return (1 - share) * plain / factor + share * plain;
    }
    case RopeScaling::kYarn: {
      const float share = yarn_unscaled_share(settings, head_dim, pair);
      return 1 / (factor * period) * (1 - share) + plain * share;
    }
  }
  return plain;
}

}  // namespace

Rope make_rope(const RopeSettings& settings, int head_dim) {
  Rope rope{.magnitude = static_cast<float>(settings.magnitude)};
  for (int pair = 0; pair < head_dim / 2; ++pair) {
    const float divisor = settings.divisors.empty() ? 1 : settings.divisors[pair];
    rope.frequencies.push_back(frequency_of(settings, head_dim, pair) / divisor);
  }
  return rope;
}

int stretched_context(const RopeSettings& settings) {
  if (settings.scaling != RopeScaling::kYarn) return 0;
  return static_cast<int>(std::min<double>(settings.original_context * settings.factor, kMaxContextTokens));
}

}  // namespace pagoda
