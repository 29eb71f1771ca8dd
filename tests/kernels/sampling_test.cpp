#include <map>

#include "support/backends.h"

namespace pagoda {
namespace {

constexpr int kVocabulary = 1303;  // no multiple of any vector
constexpr int kDraws = 500;

class Sampler : public test::BackendTest {
 protected:
  Sample draw(Backend& on, const Sampling& sampling, double at) {
    const Draw draw{0, &sampling, at, prompt, answer, banned, allowed, 0, given};
    Sample sample;
    const DeviceRows rows(on, logits, static_cast<int>(logits.size()));
    on.sample(rows, {&draw, 1}, {&sample, 1});
    on.submit();
    on.wait();
    return sample;
  }

  // Sweeps the random number evenly, so each token's count is its probability to within one.
  std::map<TokenId, int> counts(Backend& on, const Sampling& sampling) {
    std::map<TokenId, int> counts;
    for (int i = 0; i < kDraws; ++i) ++counts[draw(on, sampling, (i + 0.5) / kDraws).token];
    return counts;
  }

  TokenId likeliest() const { return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin()); }

  std::vector<float> logits = random_floats(kVocabulary, random, 0, 3);
  std::vector<TokenId> prompt, answer, banned;
  std::vector<uint32_t> allowed;
  std::optional<TokenId> given;
};
TEST_ON_ALL_BACKENDS(Sampler);

TEST_P(Sampler, DrawsEachTokenAsOftenAsTheTwin) {
  logits[1302] = logits[3] = 9.5;
  logits[40] = 10;
  prompt = {40, 7, 40};
  answer = {1302, 3, 1302};
  for (const Sampling& sampling : std::vector<Sampling>{
           {},
           {.temperature = 0},
           {.temperature = 0.7, .top_k = 40, .top_p = 0.9},
           {.temperature = 2, .top_k = 5},
           {.top_p = 0.6},
           {.temperature = 3, .top_p = 0.8},
           {.top_k = 5000, .min_p = 0.2},
           {.logit_bias = {{5, 12}, {40, -100}}},
           {.repetition_penalty = 1.1, .presence_penalty = -0.5, .frequency_penalty = 0.4},
       }) {
    auto difference = counts(*reference, sampling);
    for (const auto& [token, count] : counts(*backend, sampling)) difference[token] -= count;
    for (const auto& [token, count] : difference) ASSERT_LE(std::abs(count), 1) << "token " << token;
  }
}

TEST_P(Sampler, KeepsToTheLikeliestOfARealVocabulary) {
  logits = random_floats(128'256, random);
  const std::vector<TokenId> likely{128'255, 0, 77'777};
  for (const TokenId token : likely) logits[token] = 16 - static_cast<float>(token) * 1e-6F;
  for (const Sampling& sampling : std::vector<Sampling>{{.temperature = 9, .top_k = 3}, {.top_p = 0.9}}) {
    std::vector<TokenId> drawn;
    for (const double at : {0.15, 0.5, 0.85}) drawn.push_back(draw(*backend, sampling, at).token);
    EXPECT_TRUE(std::ranges::is_permutation(drawn, likely));
  }
}

TEST_P(Sampler, ExtremeSettingsTakeTheLikeliestToken) {
  for (const Sampling& sampling :
       std::vector<Sampling>{{.temperature = 1e-40F}, {.top_k = 1}, {.top_p = 1e-9}, {.top_p = 0}, {.min_p = 1}}) {
    for (const double at : {0.0, 0.5, 1 - 1e-16}) EXPECT_EQ(draw(*backend, sampling, at).token, likeliest());
  }
}

TEST_P(Sampler, NeverDrawsABannedToken) {
  banned = {0, kVocabulary - 1};
  logits.front() = logits.back() = 50;
  for (const Sampling& sampling : std::vector<Sampling>{{}, {.temperature = 0}, {.top_k = 3}}) {
    for (const double at : {0.0, 0.5, 1 - 1e-16})
      EXPECT_EQ(std::ranges::count(banned, draw(*backend, sampling, at).token), 0);
  }
}

TEST_P(Sampler, DrawsOnlyWhatTheMaskAllows) {
  allowed.resize(3);  // so tokens from 96 up are barred too
  allowed[0] = 1U << 31;
  allowed[2] = 1U << 5;
  logits[31] = logits[69] = -40;
  for (const Sampling& sampling : std::vector<Sampling>{{.logit_bias = {{200, 100}}}, {.top_k = 40}, {.top_p = 0.9}}) {
    const std::vector drawn{draw(*backend, sampling, 0.0).token, draw(*backend, sampling, 1 - 1e-16).token};
    EXPECT_TRUE(std::ranges::is_permutation(drawn, std::vector{31, 69}));
  }
}

TEST_P(Sampler, AGivenTokenIsScoredAndNotDrawn) {
  given = 1234;
  const Sampling sampling{.temperature = 0, .top_logprobs = 1};
  const Sample actual = draw(*backend, sampling, 0.5);
  EXPECT_EQ(actual.token, 1234);
  EXPECT_EQ(actual.top.at(0).token, likeliest());
  EXPECT_NEAR(actual.logprob - actual.top[0].logprob, logits[1234] - logits[likeliest()], 1e-4);
}

TEST_P(Sampler, LogprobsAreTheModelsOwn) {
  const Sampling sampling{.logit_bias = {{9, 100}}, .temperature = 0.5, .top_logprobs = 20};
  const Sample actual = draw(*backend, sampling, 0.5), expected = draw(*reference, sampling, 0.5);
  EXPECT_EQ(actual.token, 9);
  EXPECT_NEAR(actual.logprob, expected.logprob, 1e-4);
  ASSERT_EQ(actual.top.size(), 20);
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(actual.top[i].token, expected.top[i].token);
    EXPECT_NEAR(actual.top[i].logprob, expected.top[i].logprob, 1e-4);
  }
}

}  // namespace
}  // namespace pagoda
