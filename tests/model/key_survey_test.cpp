#include "model/key_survey.h"

#include <gmock/gmock.h>

#include <list>

#include "kernels/codec.h"
#include "kernels/cpu/cpu_backend.h"
#include "model/golden.h"
#include "support/cache_rig.h"

namespace pagoda::test {
namespace {

using enum CacheType;

constexpr int kTokens = 96;

// The logits after every 12th token of a fixed text, which is read in chunks of `chunk_tokens`.
Floats logits_with(const Checkpoint& checkpoint, CacheTypes types, int threads = 1, int chunk_tokens = 12) {
  const auto backend = make_cpu_backend(threads);
  const int pages = kTokens / kPageTokens;
  Model model(checkpoint, *backend, pages * checkpoint.architecture.layers, 100, types);
  const int groups = static_cast<int>(model.groups().size());
  Table table(pages * groups);
  for (size_t page = 0; page < table.size(); ++page) table[page] = static_cast<PageId>(page);
  std::vector<TokenId> tokens(kTokens);
  std::ranges::generate(tokens, [random = std::mt19937(3)]() mutable { return random() % 100; });

  const Sampling sampling;
  Floats logits;
  for (int position = 0; position < kTokens; position += chunk_tokens) {
    const Chunk chunk{std::span(tokens).subspan(position, chunk_tokens), position, table, groups};
    model.step({.chunks = {chunk}, .draws = {{0, &sampling}}});
    if (chunk.end() % 12 == 0) append(logits, model.logits(0));
  }
  return logits;
}

double harm_of_4_bit_keys(const Checkpoint& checkpoint) {
  return mean_error(logits_with(checkpoint, {kQ4_0, kF16}), logits_with(checkpoint, {}));
}

// Replaces a vector of weights, which `storage` then keeps.
void change(TensorView& tensor, std::list<Floats>& storage, const std::function<void(Floats&)>& edit) {
  Floats& values = storage.emplace_back(dequantize(tensor));
  edit(values);
  tensor.type = DType::kF32;
  tensor.data = reinterpret_cast<const std::byte*>(values.data());
}

TEST(KeySurvey, LetsQuantisedKeysBearAHugeBias) {
  const ModelFiles files(golden("models/qwen2"));
  Checkpoint checkpoint = read_checkpoint(files);
  const double usual = harm_of_4_bit_keys(checkpoint);
  std::list<Floats> storage;
  for (LayerTensors& layer : checkpoint.layers)
    change(layer.key.bias, storage, [](Floats& bias) { bias.back() = 200; });
  EXPECT_LT(harm_of_4_bit_keys(checkpoint), 1.5 * usual);
}

TEST(KeySurvey, LetsQuantisedKeysBearHugeNormScales) {
  const ModelFiles files(golden("models/qwen3"));
  Checkpoint checkpoint = read_checkpoint(files);
  const double usual = harm_of_4_bit_keys(checkpoint);
  std::list<Floats> storage;
  const auto scale_a_pair = [](float factor) {
    return [factor](Floats& scales) {
      for (const size_t channel : {size_t{1}, 1 + scales.size() / 2}) scales[channel] *= factor;
    };
  };
  for (LayerTensors& layer : checkpoint.layers) {
    change(layer.key_norm.weight, storage, scale_a_pair(64));
    change(layer.query_norm.weight, storage, scale_a_pair(1.0F / 64));
  }
  EXPECT_LT(harm_of_4_bit_keys(checkpoint), 1.5 * usual);
}

TEST(KeySurvey, KeepsOnlyTheMeanThatOutlastsRopeAndBalancesWholePairs) {
  constexpr int kDim = 16, kWidth = 3 * kDim;
  const auto backend = make_reference_backend();
  const Rope rope{.frequencies = {1, 1, 1, 1, 1, 1, 1, 0}, .interleaved = true};
  KeySurvey survey(*backend, {{1, 1, 1, kDim}, {kQ4_0, kQ4_0}, 1, {rope}, {{}}}, 100, 1000);
  std::mt19937 random(1);
  Floats rows = random_floats(128 * kWidth, random);
  for (size_t key = kDim; key < rows.size(); key += kWidth) rows[key + 2] += 90, rows[key + 15] += 90;
  survey.begin_step(survey.batch());
  survey.store(0, DeviceRows(*backend, rows, kWidth), Norm{}, Norm{});

  const KeyProfile& profile = survey.profile(0);
  EXPECT_THAT(profile.first, testing::ElementsAreArray(&rows[kDim], kDim));
  for (int channel = 0; channel < kDim; ++channel) {
    EXPECT_NEAR(profile.mean[channel], channel == 15 ? 90 : 0, 0.5) << channel;
    EXPECT_NEAR(profile.balance[channel], channel / 2 == 1 ? 8 : 1, channel / 2 == 1 ? 1 : 0) << channel;
  }
}

TEST(KeySurvey, LeavesEveryFamilyAccurateAndBitIdenticalAcrossThreadsAndChunks) {
  for (const std::string& family : kFamilies) {
    const ModelFiles files(golden("models/" + family));
    const Checkpoint checkpoint = read_checkpoint(files);
    const double allowed = checkpoint.architecture.experts > 0 ? 0.2 : 0.05;  // rounding may pick other experts
    EXPECT_LT(mean_error(logits_with(checkpoint, {kQ8_0, kQ8_0}), logits_with(checkpoint, {})), allowed) << family;
    for (const CacheTypeInfo& type : kCacheTypes) {
      const CacheTypes types{type.type, type.type};
      EXPECT_TRUE(logits_with(checkpoint, types) == logits_with(checkpoint, types, 2, 1)) << family << type.name;
    }
  }
}

}  // namespace
}  // namespace pagoda::test
