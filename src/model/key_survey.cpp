#include "model/key_survey.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/cache_codec.h"

namespace pagoda {
namespace {

using Floats = std::vector<float>;

constexpr int kMostChunks = 8;  // of a page each
constexpr int kSinkTokens = 4;  // the first few, whose keys are unlike the rest

// Past the bytes and special tokens, a vocabulary's first entries are the most common pieces of text.
constexpr int kFirstToken = 300, kTokenRange = 3700;

// So few tokens cannot tell small differences between channels, and balancing those does harm. From this ratio the
// correction sets in, and at twice this it is whole.
constexpr float kIgnoredImbalance = 2;
constexpr float kGreatestBalance = 256;
constexpr float kLeastPower = 1e-12F;

// For each channel of each KV head, over its query heads or its key head.
struct Moments {
  Floats first;
  Floats mean;
  Floats power;  // the mean square
};

// The heads of every token, as the cache sees them before RoPE.
Floats read_heads(Backend& backend, Rows qkv, int first_head, int heads, int head_dim, const Norm& norm,
                  float* scratch) {
  const int width = heads * head_dim;
  Floats all(qkv.count * qkv.stride), values(qkv.count * width);
  backend.download(qkv.data, all);
  for (int token = 0; token < qkv.count; ++token) {
    std::copy_n(&all[token * qkv.stride + first_head * head_dim], width, &values[token * width]);
  }
  if (!norm.scales) return values;

  const Rows rows{scratch, qkv.count * heads, head_dim, static_cast<size_t>(head_dim)};
  backend.upload(values, rows.data);
  backend.normalize(rows, norm, 1, rows, Write::kReplace);
  backend.download(rows.data, values);
  return values;
}

Moments moments_of(const Floats& values, int heads, const AttentionShape& shape) {
  const int channels = shape.kv_heads * shape.head_dim, together = heads / shape.kv_heads;
  const int rows = static_cast<int>(values.size()) / shape.head_dim;
  const auto samples = (rows / heads - kSinkTokens) * together;
  const float share = 1 / static_cast<float>(samples);
  Moments moments{Floats(values.begin(), values.begin() + channels), Floats(channels), Floats(channels)};
  for (int row = kSinkTokens * heads; row < rows; ++row) {
    const int first = row % heads / together * shape.head_dim;
    for (int i = 0; i < shape.head_dim; ++i) {
      const float value = values[row * shape.head_dim + i];
      moments.mean[first + i] += share * value;
      moments.power[first + i] += share * value * value;
    }
  }
  return moments;
}

// Averaged over a span, a pair that turns at this frequency keeps this much of its length.
float lasting_share(float frequency) {
  const float angle = frequency * cache_codec::kSpanTokens / 2;
  return angle == 0 ? 1 : std::sin(angle) / angle;
}

// Rounding errors in scores are least when each channel's keys and queries are of one size. Only what stands out from
// the head's median is corrected.
void flatten(std::span<float> ratios) {
  Floats sorted(ratios.begin(), ratios.end());
  std::ranges::sort(sorted);
  for (float& ratio : ratios) {
    ratio /= sorted[sorted.size() / 2];
    const float strength = std::clamp(std::abs(std::log2(ratio)) - std::log2(kIgnoredImbalance), 0.0F, 1.0F);
    ratio = std::clamp(std::pow(ratio, strength), 1 / kGreatestBalance, kGreatestBalance);
  }
}

KeyProfile profile_of(const Moments& queries, Moments keys, const Rope& rope, int head_dim) {
  const int channels = static_cast<int>(keys.mean.size()), pairs = static_cast<int>(rope.frequencies.size());
  KeyProfile profile{keys.first, keys.mean, Floats(channels)};
  for (int i = 0; i < channels; ++i) {
    if (pairs > 0) {
      profile.first[i] *= rope.magnitude;
      profile.mean[i] *= lasting_share(rope.frequencies[rope.interleaved ? i % head_dim / 2 : i % pairs]);
    }
    keys.power[i] = std::max(keys.power[i] - profile.mean[i] * profile.mean[i], kLeastPower);
  }
  for (int i = 0; i < channels; ++i) {
    const int partner = pairs == 0 ? i : rope.interleaved ? i ^ 1 : i % head_dim < pairs ? i + pairs : i - pairs;
    const float query_power = std::max(queries.power[i] + queries.power[partner], kLeastPower);
    profile.balance[i] = std::pow((keys.power[i] + keys.power[partner]) / query_power, 0.25F);
  }
  if (!std::ranges::all_of(profile.balance, [](float ratio) { return std::isnormal(ratio); })) return {};
  for (int first = 0; first < channels; first += head_dim) flatten(std::span(profile.balance).subspan(first, head_dim));
  return profile;
}

}  // namespace

// Learned positions shape the keys too, so without RoPE the chunks are spread over the context. In the gap before each
// chunk, the page of the one before is seen again and again.
KeySurvey::KeySurvey(Backend& backend, CacheSpec spec, int token_count, int context_tokens)
    : backend_(backend), spec_(std::move(spec)) {
  const bool rotates = std::ranges::any_of(spec_.ropes, [](const Rope& rope) { return !rope.frequencies.empty(); });
  const int chunk_tokens = std::min(kPageTokens, context_tokens);
  const int chunks = std::min(kMostChunks, context_tokens / chunk_tokens);
  const int pages_apart = rotates ? 1 : context_tokens / chunk_tokens / chunks;

  std::mt19937 random(1);
  tokens_.resize(chunks * chunk_tokens);
  for (TokenId& token : tokens_) token = static_cast<TokenId>((kFirstToken + random() % kTokenRange) % token_count);
  for (int page = 0; page < chunks * pages_apart; ++page) table_.push_back(static_cast<PageId>(page / pages_apart));
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const auto tokens = std::span(tokens_).subspan(chunk * chunk_tokens, chunk_tokens);
    batch_.chunks.push_back({tokens, chunk * pages_apart * kPageTokens, table_});
  }

  spec_.types = {};
  for (int place = 0; LayerAttention& layer : spec_.layers) {
    layer = {.place = place++, .rope = layer.rope, .sinks = layer.sinks};
  }
  const size_t slice_bytes = head_bytes(spec_.shape.head_dim, spec_.types);
  arena_ = backend.make_arena({chunks, spec_.shape.layers * spec_.shape.kv_heads * slice_bytes, slice_bytes});
  cache_ = backend.make_cache(spec_, *arena_);
  scratch_ = backend.allocate(tokens_.size() * spec_.shape.heads * spec_.shape.head_dim);
}

void KeySurvey::store(int layer, Rows qkv, const Norm& query_norm, const Norm& key_norm) {
  const AttentionShape& shape = spec_.shape;
  const auto measure = [&](int first_head, int heads, const Norm& norm) {
    return moments_of(read_heads(backend_, qkv, first_head, heads, shape.head_dim, norm, scratch_.get()), heads, shape);
  };
  if (qkv.count > kSinkTokens) {
    LayerAttention& attention = spec_.layers[layer];
    attention.keys = profile_of(measure(0, shape.heads, query_norm), measure(shape.heads, shape.kv_heads, key_norm),
                                spec_.ropes[attention.rope], shape.head_dim);
  }
  cache_->store(layer, qkv, query_norm, key_norm);
}

}  // namespace pagoda
